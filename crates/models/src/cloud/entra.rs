//! Tokens from Microsoft Entra ID, found by the variables that Azure's own SDKs read.

use std::{process::Stdio, sync::Arc};

use reqwest::Url;
use tokio::process::Command;

use super::{
    NoCredentials, Signer, escape,
    oauth::{Bearer, Token, exchange, read_file, request, token, unusable},
    renewal::{InUse, Source},
};
use crate::{Provider, preset::Vendor, secrets::Secrets};

const RESOURCE: &str = "https://cognitiveservices.azure.com";

/// Ways to get a token, which are tried in order.
#[derive(PartialEq)]
struct Entra(Vec<Way>);

#[derive(PartialEq)]
enum Way {
    ClientSecret { url: String, client: String, secret: String },
    WorkloadIdentity { url: String, client: String, file: String },
    ManagedIdentity { url: String, header: (&'static str, String) },
    Cli { path: Option<String>, tenant: Option<String> },
}

/// `None` if nothing says that Entra is meant: a gateway may need no credentials at all.
pub(super) fn signer(provider: &Provider, base: &Url) -> Option<Arc<dyn Signer>> {
    static SOURCES: InUse<Entra> = InUse::new();
    let ways = ways(provider, Vendor::of_url(base) == Some(Vendor::Azure));
    if ways.is_empty() {
        return None;
    }
    Some(Arc::new(Bearer { token: SOURCES.share(Entra(ways)), beside: None }))
}

fn ways(provider: &Provider, is_azures: bool) -> Vec<Way> {
    let variable = |name| provider.variable(name);
    let chosen = variable("AZURE_TOKEN_CREDENTIALS").map(|it| it.to_ascii_lowercase());
    let allows =
        |group: &str, name: &str| chosen.as_ref().is_none_or(|it| it == group || it == name);
    let (tenant, client) = (variable("AZURE_TENANT_ID"), variable("AZURE_CLIENT_ID"));

    if let (Some(tenant), Some(client)) = (&tenant, client.clone()) {
        let host = variable("AZURE_AUTHORITY_HOST").unwrap_or("login.microsoftonline.com".into());
        let scheme = if host.contains("://") { "" } else { "https://" };
        let url =
            format!("{scheme}{}/{}/oauth2/v2.0/token", host.trim_end_matches('/'), escape(tenant));
        if let Some(secret) = variable("AZURE_CLIENT_SECRET")
            && allows("prod", "environmentcredential")
        {
            return vec![Way::ClientSecret { url, client, secret }];
        }
        if let Some(file) = variable("AZURE_FEDERATED_TOKEN_FILE")
            && allows("prod", "workloadidentitycredential")
        {
            return vec![Way::WorkloadIdentity { url, client, file }];
        }
    }

    // The machine's or the user's own identity goes to another address only if that is asked for.
    let mut ways = Vec::new();
    if !is_azures && chosen.is_none() {
        return ways;
    }
    if allows("prod", "managedidentitycredential") {
        let client = client.map(|id| format!("&client_id={}", escape(&id))).unwrap_or_default();
        let query = format!("resource={}{client}", escape(RESOURCE));
        if let Some((url, secret)) = variable("IDENTITY_ENDPOINT").zip(variable("IDENTITY_HEADER"))
        {
            let url = format!("{url}?api-version=2019-08-01&{query}");
            return vec![Way::ManagedIdentity { url, header: ("x-identity-header", secret) }];
        }
        let host = variable("AZURE_POD_IDENTITY_AUTHORITY_HOST")
            .unwrap_or("http://169.254.169.254".into());
        let host = host.trim_end_matches('/');
        let url = format!("{host}/metadata/identity/oauth2/token?api-version=2018-02-01&{query}");
        ways.push(Way::ManagedIdentity { url, header: ("metadata", "true".into()) });
    }
    if allows("dev", "azureclicredential") {
        ways.push(Way::Cli { path: variable("PATH"), tenant });
    }
    ways
}

impl Source for Entra {
    type Credentials = String;

    async fn fetch(&self) -> Result<Token, NoCredentials> {
        let mut earlier = String::new();
        let mut outcome = Err(unusable("there is no way to sign in"));
        for way in &self.0 {
            outcome = way.fetch().await;
            let Err(failure) = &mut outcome else { break };
            failure.why.insert_str(0, &earlier);
            earlier = format!("{}; and ", failure.why);
        }
        outcome
    }
}

impl Way {
    async fn fetch(&self) -> Result<Token, NoCredentials> {
        let scope = format!("{RESOURCE}/.default");
        let grant = [("grant_type", "client_credentials"), ("scope", &*scope)];
        match self {
            Self::ClientSecret { url, client, secret } => {
                let proof = [("client_id", &**client), ("client_secret", &**secret)];
                exchange(url, &[grant, proof].concat()).await
            }
            Self::WorkloadIdentity { url, client, file } => {
                let assertion = read_file(file)?;
                let proof = [
                    ("client_id", &**client),
                    (
                        "client_assertion_type",
                        "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
                    ),
                    ("client_assertion", assertion.trim()),
                ];
                exchange(url, &[&grant[..], &proof].concat()).await
            }
            Self::ManagedIdentity { url, header: (name, value) } => {
                token(&request(url, &[(name, value)], None, Secrets::default()).await?)
            }
            Self::Cli { path, tenant } => {
                let mut az = Command::new("az");
                az.args([
                    "account",
                    "get-access-token",
                    "--output",
                    "json",
                    "--resource",
                    RESOURCE,
                ]);
                az.args(tenant.iter().flat_map(|tenant| ["--tenant", tenant]));
                // `az` is a Python program, and must find no code in the folder of a stranger's project.
                az.envs(path.iter().map(|path| ("PATH", path))).current_dir("/");
                match az.stdin(Stdio::null()).kill_on_drop(true).output().await {
                    Ok(ran) if ran.status.success() => token(&String::from_utf8_lossy(&ran.stdout)),
                    Ok(ran) => Err(unusable(format!(
                        "`az` said: {}",
                        String::from_utf8_lossy(&ran.stderr)
                    ))),
                    Err(error) => Err(unusable(format!(
                        "`az` did not start: {error}. Set AZURE_OPENAI_API_KEY, or run `az login`"
                    ))),
                }
            }
        }
    }
}
