//! Agents for many users, from a configuration file to a provider's socket and a store.
#![allow(clippy::unwrap_used, reason = "helpers fail the test that calls them")]

use std::{fs, time::Duration};

use runstream::{
    CallDecision, Config, ConfigError, Host, NewRun, RunOptions, SqliteStore, Tenant,
    prelude::*,
    serde_json::{self, Value},
};
use runstream_testkit::{MockUpstream, Reply as Answer};
use tempfile::TempDir;

fn load(text: &str) -> Result<Config, ConfigError> {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("runstream.toml");
    fs::write(&path, text).unwrap();
    Config::load(path).map(|config| config.environment(|_| None))
}

fn lab(mock: &MockUpstream) -> String {
    format!("[providers.lab]\napi = 'openai-chat'\nbase_url = '{}'\n", mock.url())
}

fn options(options: Value) -> RunOptions {
    serde_json::from_value(options).unwrap()
}

async fn log_of(tenant: &Tenant, run: &runstream::RunId) -> String {
    let (mut events, mut log) = (tenant.read(run, 0).await.unwrap().into_events(), Vec::new());
    while let Some(event) = events.next().await {
        log.push(event.unwrap());
    }
    json!(log).to_string()
}

#[tokio::test]
async fn a_file_gives_each_user_their_key_model_and_instructions() {
    let mock = MockUpstream::with(|_| Answer::new().text("Done."));
    let config = load(&format!(
        "{}api_key_secret = 'KEY'\nheaders_secret = {{ x-org = 'ORG' }}
        [agents.default]
        model = 'lab:small'
        models = ['lab:large']
        instructions_template = 'For {{{{ user }}}}.'",
        lab(&mock)
    ));
    let config = config.unwrap();
    let secrets = Secrets::of("ada").with("KEY", "key-of-ada").with("ORG", "acme");
    let request = RunRequest::new("Go.").user("ada").secrets(secrets).model("lab:large");
    config.agent("default").await.unwrap().start(request).finish().await.unwrap();

    let findings = config.check().await;
    assert!(findings.iter().all(|finding| finding.outcome.is_ok()), "{findings:?}");
    let [sent] = &mock.requests()[..] else { unreachable!("only the run has a key to send") };
    assert_eq!(sent.header("authorization"), Some("Bearer key-of-ada"));
    assert_eq!((sent.header("x-org"), &sent.body["model"]), (Some("acme"), &json!("large")));
    assert!(sent.mentions("For ada."));
}

#[test]
fn a_mistake_in_these_settings_has_its_line() {
    for (text, why) in [
        ("[agents.a]\ninstructions_template = '{{ usr }}'", "`{{ usr }}`, which names no value"),
        ("[agents.a]\nmodels = ['nobody:m']", "There is no provider named `nobody`"),
        ("[providers.openai]\napi_key_secret = 'sk-NEVER-SHOWN'", "the name of a user's secret"),
        ("[providers.openai]\napi_key_secret = 'A'\napi_key_env = 'B'", "not both"),
        ("\n[mcp.m]\ncommand = 'x'\nheaders_secret = { a = 'A' }", "it takes no headers"),
        (
            "\n[tools.t]\ndescription = ''\nclient = true\nheaders_secret = { a = 'A' }",
            "no `headers_secret`",
        ),
    ] {
        let error = load(text).unwrap_err().to_string();
        assert!(error.contains("runstream.toml:2:") && error.contains(why), "{error}");
        assert!(!error.contains("NEVER"), "{error}");
    }
}

#[test]
fn a_found_file_needs_trust_to_send_a_secret_or_download_a_model() {
    for (text, needs_trust) in [
        ("[providers.openai]\napi_key_secret = 'KEY'", true),
        ("[providers.openai]\nheaders_secret = { a = 'A' }", true),
        ("[agents.a]\nmodels = ['local:a/b']", true),
        ("[agents.a]\nmodels = ['openai:m']\ninstructions_template = '{{ user }}'", false),
    ] {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("runstream.toml");
        fs::write(&path, text).unwrap();
        assert_eq!(Config::load(path).unwrap().require_trust().is_err(), needs_trust, "{text}");
    }
}

#[tokio::test]
async fn a_host_refuses_wrong_options_and_hides_the_rest_from_tokens() {
    let hidden =
        || dynamic_tool("tool", "HIDDEN tool", json!({"type": "object"}), |_, _| async { Ok("") });
    let helper = Agent::builder(Script::new().says("Helped.")).name("helper").tool(hidden());
    let model = Script::new().calls("helper", json!({"task": "Go."})).says("Done.");
    let agent = Agent::builder(model)
        .instructions("HIDDEN instructions")
        .tool(hidden())
        .delegate(helper.instructions("HIDDEN too").build().unwrap())
        .before_model(|mut step| async {
            step.temperature = Some(0.25);
            Ok(step)
        })
        .after_tool(|_| async { Err("HIDDEN cause".into()) })
        .after_run(|_| async { Err("HIDDEN cause".into()) });
    let folder = TempDir::new().unwrap();
    let host = Host::builder(SqliteStore::open(folder.path().join("runs.db")).unwrap());
    let host = host.agent(agent.build().unwrap()).start().await.unwrap();
    let (tenant, new) =
        (host.tenant("default"), |it| NewRun::new("default", "Go.").options(options(it)));

    for wrong in [json!({"model": "other"}), json!({"tools": ["other"]})] {
        let error = tenant.start(new(wrong)).await.unwrap_err().to_string();
        assert!(error.contains("`other` is not one of"), "{error}");
    }
    let given = json!({"instructions": "HIDDEN option", "model": "script", "tools": ["helper"]});
    let run = tenant.start(new(given)).await.unwrap().run.id;
    let (whole, shown) =
        (log_of(&tenant, &run).await, log_of(&tenant.clone().redacted(), &run).await);
    for part in [
        "HIDDEN instructions",
        "HIDDEN option",
        "HIDDEN too",
        "HIDDEN tool",
        "HIDDEN cause",
        "temperature",
        r#""tools""#,
    ] {
        assert!(whole.contains(part) && !shown.contains(part), "{part} in {shown}");
    }
    host.shutdown(Duration::ZERO).await;
}

#[tokio::test]
async fn a_stored_secret_outlasts_a_restart_and_is_in_no_byte_of_the_store() {
    const SECRET: &str = "marked-0123456789";
    let mock = MockUpstream::with(|request| match request.mentions("It is") {
        true => Answer::error(401, request.header("authorization").unwrap()),
        false => Answer::new().call("echo", json!({})),
    });
    let file = format!("{}api_key_secret = 'KEY'\n[agents.default]\nmodel = 'lab:m'", lab(&mock));
    let echo = dynamic_tool("echo", "", json!({"type": "object"}), |_, call| async move {
        call.output(format!("It is {} for {}.", call.secret("KEY")?, call.user().unwrap()));
        Ok(())
    });
    let agent = load(&file).unwrap().builder("default").await.unwrap();
    let (agent, folder) =
        (agent.tool(echo.needs_approval()).build().unwrap(), TempDir::new().unwrap());
    let start = async || {
        let store = SqliteStore::open(folder.path().join("runs.db")).unwrap();
        Host::builder(store).agent(agent.clone()).start().await.unwrap()
    };

    let host = start().await;
    let tenant = host.tenant("default");
    tenant.set_secret("ada", "KEY", SECRET).await.unwrap();
    let turn = |user| NewRun::new("default", "Go.").user(user);
    let other = tenant.start(turn("bob")).await.unwrap().run.id;
    assert!(log_of(&tenant, &other).await.contains(r#""code":"missing_secret""#));
    let run = tenant.start(turn("ada")).await.unwrap().run.id;
    let mut events = tenant.read(&run, 0).await.unwrap().into_events();
    let call_id = loop {
        if let EventKind::RunPaused { pending, .. } = events.next().await.unwrap().unwrap().kind {
            break pending[0].call_id.clone();
        }
    };
    host.shutdown(Duration::ZERO).await;
    drop((events, tenant, host));

    let host = start().await;
    let tenant = host.tenant("default");
    tenant.decide(&run, vec![CallDecision::new(call_id, Decision::approve())]).await.unwrap();
    let log = log_of(&tenant, &run).await;
    assert!(log.contains("It is [redacted] for ada.") && log.contains(r#""code":"auth""#), "{log}");
    for request in mock.requests() {
        assert!(request.header("authorization").unwrap().ends_with(SECRET));
        assert!(!request.mentions("marked"));
    }
    let files = fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path());
    let stored: Vec<_> = files.flat_map(|path| fs::read(path).unwrap_or_default()).collect();
    let stored = String::from_utf8_lossy(&stored);
    assert!(stored.contains("It is [redacted]") && !stored.contains(SECRET));
    host.shutdown(Duration::ZERO).await;
}
