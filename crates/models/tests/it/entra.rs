//! Each way to a token of Microsoft Entra ID.

use std::{fs, os::unix::fs::symlink};

use runstream_models::HttpModel;
use runstream_testkit::{MockUpstream, Reply};

use crate::{
    setup::preset,
    tokens::{answering, form, sent, token},
};

const TOKEN: &str = "/v1/tenant/oauth2/v2.0/token";
const RESOURCE: &str = "resource=https%3A%2F%2Fcognitiveservices.azure.com";

/// Every address at which a token could be looked for is the mock's, and there is no `az`.
fn azure(mock: &MockUpstream, more: &[(&str, &str)]) -> HttpModel {
    let url = mock.url();
    let usual = [
        ("AZURE_AUTHORITY_HOST", &*url),
        ("AZURE_POD_IDENTITY_AUTHORITY_HOST", &url),
        ("AZURE_TENANT_ID", "tenant"),
        ("AZURE_CLIENT_ID", "app"),
        ("PATH", "/nowhere"),
    ];
    preset("azure", &[more, &usual].concat()).base_url(&url).model("prod").unwrap()
}

#[tokio::test]
async fn an_application_proves_itself_with_a_secret_or_a_federated_token() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "hush&1\n").unwrap();
    for (variable, field) in [
        (("AZURE_CLIENT_SECRET", "hush&1"), "client_secret"),
        (("AZURE_FEDERATED_TOKEN_FILE", file.path().to_str().unwrap()), "client_assertion"),
    ] {
        let mock = answering();
        let model = azure(&mock, &[variable]);
        mock.page(TOKEN, Reply::raw(r#"{"error_description": "Not hush&1"}"#).status(401));
        let error = sent(&model, &mock).await.unwrap_err();
        assert!(error.message.ends_with("Not [redacted]."), "{error}");

        mock.page(TOKEN, token("entra"));
        assert_eq!(sent(&model, &mock).await.unwrap(), "Bearer entra");
        let form = form(&mock.other_requests()[1]);
        let scope = "https://cognitiveservices.azure.com/.default";
        assert_eq!([&form[field], &form["client_id"], &form["scope"]], ["hush&1", "app", scope]);
    }
}

#[tokio::test]
async fn a_key_comes_first_and_a_gateway_gets_no_identity_unasked() {
    let mock = answering();
    let keyed = azure(&mock, &[("AZURE_OPENAI_API_KEY", "k3y"), ("AZURE_CLIENT_SECRET", "hush")]);
    for model in [keyed, azure(&mock, &[])] {
        assert_eq!(sent(&model, &mock).await.unwrap(), "");
    }
    assert_eq!(mock.other_targets(), [""; 0]);
}

#[tokio::test]
async fn a_managed_identity_is_asked_for_on_a_machine_or_in_an_app() {
    let mock = answering();
    let (chosen, endpoint) = (("AZURE_TOKEN_CREDENTIALS", "prod"), mock.url() + "/msi");
    let in_app = [chosen, ("IDENTITY_ENDPOINT", &endpoint), ("IDENTITY_HEADER", "hush")];
    for (variables, path, (header, value)) in [
        (&[chosen][..], "/v1/metadata/identity/oauth2/token", ("metadata", "true")),
        (&in_app, "/v1/msi", ("x-identity-header", "hush")),
    ] {
        // A token at its end is not kept, whatever life it had when new.
        mock.page(
            path,
            Reply::raw(r#"{"access_token": "old", "expires_in": "3599", "expires_on": "1"}"#),
        );
        let model = azure(&mock, variables);
        sent(&model, &mock).await.unwrap();
        mock.page(path, token("managed"));
        assert_eq!(sent(&model, &mock).await.unwrap(), "Bearer managed");
        let asked = mock.other_requests().pop().unwrap();
        assert!(asked.target.ends_with(&format!("{RESOURCE}&client_id=app")), "{asked:?}");
        assert_eq!(asked.header(header), Some(value));
    }
}

#[tokio::test]
async fn the_azure_cli_is_asked() {
    let (mock, folder) = (answering(), tempfile::tempdir().unwrap());
    let variables = [("AZURE_TOKEN_CREDENTIALS", "dev"), ("PATH", folder.path().to_str().unwrap())];
    let model = azure(&mock, &variables);
    assert!(sent(&model, &mock).await.unwrap_err().message.contains("az login"));

    symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/az"), folder.path().join("az")).unwrap();
    assert_eq!(sent(&model, &mock).await.unwrap(), "Bearer get-access-token:tenant");
    assert_eq!(mock.other_targets(), [""; 0]);
}
