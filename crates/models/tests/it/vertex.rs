//! Vertex AI's addresses, and each kind of Application Default Credentials.

use std::fs;

use aws_lc_rs::{
    encoding::AsDer,
    rsa::KeySize,
    signature::{KeyPair, RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey},
};
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use runstream_agent::{Model, ModelErrorKind};
use runstream_models::HttpModel;
use runstream_protocol::Usage;
use runstream_testkit::{MockUpstream, Reply};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    setup::preset,
    tokens::{answering, form, sent, token},
};

const CLAUDE: &str = "claude-haiku-4-5@20251001";

/// A model whose home has these credentials where `gcloud` puts them.
fn signed_in(mock: &MockUpstream, credentials: Value) -> (HttpModel, TempDir) {
    let home = tempfile::tempdir().unwrap();
    let folder = home.path().join(".config/gcloud");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("application_default_credentials.json"), credentials.to_string())
        .unwrap();
    mock.page("/v1/token", token("own"));
    let variables = [("HOME", home.path().to_str().unwrap()), ("NO_GCE_CHECK", "true")];
    (preset("vertex", &variables).base_url(mock.url()).model("m").unwrap(), home)
}

fn user(mock: &MockUpstream) -> Value {
    json!({"type": "authorized_user", "client_id": "app", "client_secret": "hush-1",
        "refresh_token": "hush/2", "token_uri": mock.url() + "/token", "quota_project_id": "billed"})
}

#[test]
fn the_region_and_the_model_decide_the_address() {
    let gemini = "google/models/a%2F..%2Fb:streamGenerateContent";
    let claude = &*format!("anthropic/models/{CLAUDE}:streamRawPredict");
    for (region, host, name, end) in [
        ("", "aiplatform", "a/../b", gemini),
        ("eu", "aiplatform.eu.rep", CLAUDE, claude),
        ("us-east5", "us-east5-aiplatform", CLAUDE, claude),
    ] {
        let variables = [("GOOGLE_CLOUD_PROJECT", "p"), ("GOOGLE_CLOUD_LOCATION", region)];
        let shown = format!("{:?}", preset("vertex", &variables).api_key("k").model(name).unwrap());
        let region = if region.is_empty() { "global" } else { region };
        let address =
            format!("//{host}.googleapis.com/v1/projects/p/locations/{region}/publishers/{end}");
        assert!(shown.contains(&address), "{shown}");
    }
}

#[test]
fn what_is_missing_is_named() {
    let vertex = |variables| preset("vertex", variables).base_url("http://127.0.0.1:1");
    let off = [("NO_GCE_CHECK", "true"), ("GCE_METADATA_HOST", "127.0.0.1:1")];
    let pasted = [("GOOGLE_APPLICATION_CREDENTIALS", r#"{"private_key": "hush"}"#)];
    for (provider, words) in [
        (vertex(&[]), "GOOGLE_CLOUD_PROJECT"),
        (vertex(&[]).project("p"), "GOOGLE_APPLICATION_CREDENTIALS"),
        (vertex(&off).project("p"), "GOOGLE_APPLICATION_CREDENTIALS"),
        (vertex(&pasted).project("p"), "cannot read the file"),
        (vertex(&[]).project("p").region("host.test#"), "is not a region"),
        (preset("groq", &[]).project("p"), "has no `project`"),
    ] {
        let error = provider.model("m").unwrap_err().to_string();
        assert!(error.contains(words) && !error.contains("hush"), "{error}");
    }
}

#[test]
fn prices_and_windows_are_the_vendors_own() {
    for (vendor, theirs, ours) in [
        ("anthropic", "claude-haiku-4-5", CLAUDE),
        ("anthropic", "claude-sonnet-5-6", "claude-sonnet-5-6"),
        ("gemini", "gemini-3.8-flash", "gemini-3.8-flash"),
    ] {
        let models = [(preset(vendor, &[]), theirs), (preset("vertex", &[]).project("p"), ours)];
        let [theirs, ours] = models.map(|(provider, name)| {
            let model = provider.api_key("k").model(name).unwrap();
            (
                model.cost_usd(&Usage::new(1000, 100)).unwrap(),
                Model::context_window(&model).unwrap(),
            )
        });
        assert_eq!(ours, theirs);
    }
}

#[tokio::test]
async fn a_users_sign_in_gives_the_token_and_the_project() {
    let mock = answering();
    let (model, _home) = signed_in(&mock, user(&mock));
    assert_eq!(sent(&model, &mock).await.unwrap(), "Bearer own");
    let form = form(&mock.other_requests()[0]);
    assert_eq!([&form["grant_type"], &form["refresh_token"]], ["refresh_token", "hush/2"]);
    let request = &mock.requests()[0];
    assert_eq!(request.header("x-goog-user-project"), Some("billed"));
    assert!(request.target.starts_with("/v1/projects/billed/"), "{request:?}");
}

#[tokio::test]
async fn a_refused_sign_in_gives_the_reason_and_no_secret() {
    let mock = answering();
    let (model, _home) = signed_in(&mock, user(&mock));
    let refusal = json!({"error": "invalid_grant", "error_description": "hush-1 hush%2F2 expired"});
    mock.page("/v1/token", Reply::raw(refusal.to_string()).status(400));
    let error = sent(&model, &mock).await.unwrap_err();
    assert_eq!(error.kind, ModelErrorKind::Auth);
    assert!(error.message.ends_with("answered 400: [redacted] [redacted] expired."), "{error}");
}

#[tokio::test]
async fn a_service_account_signs_its_claim() {
    let (mock, key) = (answering(), RsaKeyPair::generate(KeySize::Rsa2048).unwrap());
    let body = BASE64_STANDARD.encode(key.as_der().unwrap().as_ref());
    let pem = format!("-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----\n");
    let account = json!({"type": "service_account", "project_id": "p", "private_key": pem,
        "client_email": "agent@p.test", "token_uri": mock.url() + "/token"});
    let (model, _home) = signed_in(&mock, account);
    assert_eq!(sent(&model, &mock).await.unwrap(), "Bearer own");

    let form = form(&mock.other_requests()[0]);
    let (text, signature) = form["assertion"].rsplit_once('.').unwrap();
    let decode = |part| BASE64_URL_SAFE_NO_PAD.decode(part).unwrap();
    let public = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key.public_key().as_ref());
    public.verify(text.as_bytes(), &decode(signature)).unwrap();
    let claims: Value = serde_json::from_slice(&decode(text.split_once('.').unwrap().1)).unwrap();
    assert_eq!(
        [&claims["iss"], &claims["aud"]],
        ["agent@p.test", "https://oauth2.googleapis.com/token"]
    );
}

#[tokio::test]
async fn a_federated_identity_or_a_user_can_act_as_a_service_account() {
    let (mock, file) = (answering(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&file, "outside\n").unwrap();
    mock.page("/v1/identity", Reply::raw(r#"{"value": "outside"}"#));
    mock.page("/v1/act", Reply::raw(r#"{"accessToken": "acting"}"#));
    let external = |source: Value| {
        json!({"type": "external_account", "audience": "pool", "subject_token_type": "jwt",
            "token_url": mock.url() + "/token", "credential_source": source})
    };
    let format = json!({"type": "json", "subject_token_field_name": "value"});
    for (mut credentials, field, proof) in [
        (external(json!({"file": file.path()})), "subject_token", "outside"),
        (
            external(json!({"url": mock.url() + "/identity", "format": format})),
            "subject_token",
            "outside",
        ),
        (
            json!({"type": "impersonated_service_account", "source_credentials": user(&mock)}),
            "client_id",
            "app",
        ),
    ] {
        credentials["quota_project_id"] = "p".into();
        credentials["service_account_impersonation_url"] = (mock.url() + "/act").into();
        let (model, _home) = signed_in(&mock, credentials);
        assert_eq!(sent(&model, &mock).await.unwrap(), "Bearer acting");
        let [.., exchange, acting] = &mock.other_requests()[..] else { panic!("too few requests") };
        assert_eq!(form(exchange)[field], proof);
        assert_eq!(acting.header("authorization"), Some("Bearer own"));
    }
}
