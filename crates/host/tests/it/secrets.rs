//! Users' secrets, and their key.

use std::fs;

use crate::{stores::*, support::*};

on_both_stores!(a_run_has_only_its_own_users_secrets, the_key_can_be_changed);

const VALUE: &str = "hunter2-marked-value";

/// Answers with the length of the secret `TOKEN`, or with why there is none.
fn measurer() -> Agent {
    let model =
        Script::from_fn(|request| match request.messages.last().unwrap().tool_results().next() {
            Some(result) => Reply::new().text(&result.output),
            None => Reply::new().call("measure", json!({})),
        });
    let measure = dynamic_tool("measure", "", json!({"type": "object"}), async |_, call| {
        Ok(call
            .secret("TOKEN")
            .map_or_else(|why| why.to_string(), |it| format!("{} {it}", it.len())))
    });
    named(&model).tool(measure).build().unwrap()
}

async fn measured(tenant: &Tenant, user: &str) -> String {
    finish(tenant, NewRun::new("a", "go").user(user)).await.output.unwrap()
}

async fn a_run_has_only_its_own_users_secrets(place: Place) {
    let (host, owner) = place.serve(&measurer()).await;
    owner.set_secret("ann", "TOKEN", "the first").await.unwrap();
    owner.set_secret("ann", "TOKEN", VALUE).await.unwrap();
    let output = measured(&owner, "ann").await;
    assert!(output.starts_with("20 ") && !output.contains(VALUE), "{output}");
    assert!(measured(&owner, "bob").await.contains("no secret `TOKEN`"));
    assert!(measured(&host.tenant("other"), "ann").await.contains("no secret `TOKEN`"));

    for (name, value) in [
        ("1X", VALUE),
        ("A-B", VALUE),
        ("", VALUE),
        ("X", " "),
        ("X", "123"),
        ("X", " 123 "),
        ("X", &"v".repeat(20_000)),
    ] {
        assert_eq!(
            owner.set_secret("ann", name, value).await.unwrap_err().code(),
            "invalid_request"
        );
    }
    owner.set_secret("ann", "SPARE", "1234").await.unwrap();
    owner.delete_secret("ann", "SPARE").await.unwrap();
    assert_eq!(owner.delete_secret("ann", "SPARE").await.unwrap_err().code(), "secret_not_found");
    assert_eq!(
        Vec::from_iter(owner.secrets("ann").await.unwrap().into_iter().map(|it| it.name)),
        ["TOKEN"]
    );
    stop((host, owner)).await;
    let holds = place.into_contents();
    assert!(holds("TOKEN") && !holds(VALUE));
}

async fn the_key_can_be_changed(place: Place) {
    let with_keys = async |keys: &[u8]| {
        serve(place.host(&measurer()).await.secrets_keys(keys.iter().map(|key| [*key; 32]))).await
    };
    let first = with_keys(&[1]).await;
    for user in 0..70 {
        first.1.set_secret(&user.to_string(), "TOKEN", VALUE).await.unwrap();
    }
    stop(first).await;
    let new_alone = with_keys(&[2]).await;
    assert!(measured(&new_alone.1, "9").await.contains("RUNSTREAM_SECRETS_OLD_KEY"));

    // This host works on no run, so it is the other one that can read them in the end.
    let moving = place.host(&measurer()).await.secrets_keys([[2; 32], [1; 32]]).max_running(0);
    let _moving = serve(moving).await;
    eventually(async || measured(&new_alone.1, "9").await.starts_with("20 ")).await;
    assert!(measured(&new_alone.1, "0").await.starts_with("20 "));
}

#[tokio::test]
async fn with_no_key_a_file_store_makes_one_and_a_database_says_what_to_set() {
    let disk = Disk::new();
    let (key_file, served) =
        (disk.folder.path().join("runs.db.key"), disk.serve(&measurer()).await);
    assert!(!key_file.exists());
    served.1.set_secret("ann", "TOKEN", VALUE).await.unwrap();
    stop(served).await;
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&key_file.metadata().unwrap()) & 0o077, 0);
    // As an editor may save it.
    let key = fs::read_to_string(&key_file).unwrap();
    fs::write(&key_file, format!("\u{feff}{}\r\n", key.trim().to_uppercase())).unwrap();
    assert!(measured(&disk.serve(&measurer()).await.1, "ann").await.starts_with("20 "));
    fs::write(&key_file, "short").unwrap();
    let refusal = disk.host(&measurer()).start().await.unwrap_err().to_string();
    assert!(refusal.contains("runs.db.key must hold 64 hex digits"), "{refusal}");

    let Some(place) = Place::postgres() else { return };
    let (_host, owner) = serve(place.host(&measurer()).await.secrets_keys([])).await;
    let refusal = owner.set_secret("ann", "TOKEN", VALUE).await.unwrap_err();
    assert!(refusal.to_string().contains("RUNSTREAM_SECRETS_KEY"));
}
