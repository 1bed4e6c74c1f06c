//! A user's secrets reach their tools and models, and nothing else.

use proptest::prelude::*;

use crate::support::*;

const SECRET: &str = "s3cr\"et/é+ marked-0123456789";
/// What every readable form of it holds.
const MARK: &str = "marked-01";

fn secrets() -> Secrets {
    Secrets::of("ada").with("TOKEN", SECRET)
}

fn request() -> RunRequest {
    RunRequest::new("Go").user("ada").secrets(secrets())
}

fn calling(tool: FunctionTool) -> (Script, AgentBuilder) {
    let model = two_steps(Reply::new().call("echo", json!({})), "Done.");
    (model.clone(), Agent::builder(model).tool(tool))
}

fn echo<F>(work: fn(String, ToolContext) -> F) -> FunctionTool
where
    F: Future<Output = Result<ToolOutput, ToolError>> + Send + 'static,
{
    dynamic_tool("echo", "", any_object(), move |_, call| async move {
        work(call.secret("TOKEN")?.to_owned(), call).await
    })
}

#[test]
fn a_secret_is_masked_in_the_forms_that_servers_echo() {
    for (form, masked) in [
        (SECRET, "[redacted]"),
        (r#"{"a":"s3cr\"et/é+ marked-0123456789"}"#, r#"{"a":"[redacted]"}"#),
        (r#"s3cr\"et\/é+ marked-0123456789"#, "[redacted]"),
        (r#"s3cr\"et/\u00e9+ marked-0123456789"#, "[redacted]"),
        ("?a=s3cr%22et%2F%C3%A9%2B%20marked-0123456789&", "?a=[redacted]&"),
        ("s3cr%22et%2F%C3%A9%2B+marked-0123456789", "[redacted]"),
        ("without its scheme: marked-0123456789", "without its scheme: [redacted]"),
        ("czNjciJldC/DqSsgbWFya2VkLTAxMjM0NTY3ODk=", "[redacted]"),
        ("Basic YWRhOnMzY3IiZXQvw6krIG1hcmtlZC0wMTIzNDU2Nzg5", "Basic YWRhOn[redacted]"),
        ("Basic YWRhbTpzM2NyImV0L8OpKyBtYXJrZWQtMDEyMzQ1Njc4OQ==", "Basic YWRhbTp[redacted]Q=="),
        ("s3cr and marked", "s3cr and marked"),
    ] {
        assert_eq!(secrets().mask(form), masked);
    }
    assert_eq!(Secrets::default().with("A", "the").mask("the end"), "the end");
    assert_eq!(format!("{:?}", secrets()), r#"{"TOKEN"}"#);
}

#[tokio::test(start_paused = true)]
async fn a_secret_that_a_tool_echoes_is_in_no_event_and_no_model_request() {
    let tools = [
        echo(|secret, _| async move { Ok(format!("Token: {secret}").into()) }),
        echo(|secret, _| async move { Ok(json!({"token": secret}).into()) }),
        echo(|secret, _| async move { Err(format!("Refused: {secret}").into()) }),
        echo(|secret, _| async move { panic!("{secret}") }),
        echo(|secret, _| async move {
            // The cut in the middle would fall within one.
            Ok(secret.repeat(10_000).into())
        }),
        echo(|secret, call| async move {
            secret.chars().for_each(|letter| call.output(letter.to_string()));
            call.output_with("", json!({&secret: [&secret]}));
            call.log(Level::Info, &secret, &secret);
            let (start, end) = secret.split_at(secret.len() - 2);
            call.output(start);
            Ok(ToolOutput::streamed(end))
        }),
        echo(|secret, call| async move {
            call.output(format!("{secret} and then {}", &secret[..secret.len() - 1]));
            std::future::pending().await
        }),
    ];
    for tool in tools {
        let (model, agent) = calling(tool);
        let played = play(agent.build().unwrap().start(request())).await;
        let seen = format!("{} {:?} {:?}", played.wire(), model.requests(), played.outcome);
        assert!(!seen.contains(MARK) && !seen.contains("s3cr"), "{seen:.2000}");
        assert!(!played.joined("tool_output_delta", "/text").contains("s3cr"));
        assert!(played.results()[0].contains("[redacted]"), "{:?}", played.results());
    }
}

#[tokio::test(start_paused = true)]
async fn errors_answers_input_and_hooks_are_masked_too() {
    let model = Script::new()
        .fails(ModelErrorKind::Server, SECRET)
        .reply(Reply::new().call("theirs", json!({})).call("echo", json!({})))
        .fails(ModelErrorKind::Auth, SECRET);
    let agent = Agent::builder(model.clone())
        .tool(FunctionTool::client("theirs", "", any_object()))
        .tool(echo(|_, _| async { Ok("fine".into()) }))
        .on_input(|_| async { Decision::answer(json!({"token": SECRET})) })
        .after_tool(|mut result| async {
            assert!(!result.output.contains(MARK));
            result.output += SECRET;
            Ok(result)
        })
        .after_run(|_| async { Err(SECRET.into()) });
    let request = RunRequest::new(format!("Mine is {SECRET}")).secrets(secrets());
    let played = play(agent.build().unwrap().start(request)).await;
    let seen = format!("{} {:?} {:?}", played.wire(), model.requests(), played.outcome);
    assert!(!seen.contains(MARK), "{seen}");
    assert_eq!(played.results(), [r#"{"token":"[redacted]"}[redacted]"#, "fine[redacted]"]);
    assert_eq!(played.error().message(), "[redacted]");
}

#[tokio::test]
async fn a_hook_cannot_put_a_secret_in_instructions_or_arguments() {
    let agent = || calling(echo(|_, _| async { Ok("ran".into()) })).1;
    let instructing = agent().instructions_fn(|run| async move { Ok(run.secret("TOKEN")?.into()) });
    let passing = agent().before_tool(|mut call| async {
        call.arguments = json!({"token": call.run().secret("TOKEN")?});
        Ok(call)
    });
    for agent in [instructing, passing] {
        let log = play(agent.build().unwrap().start(request())).await.wire();
        assert!(log.contains("one of the user's secrets") && !log.contains(MARK), "{log}");
    }
}

#[tokio::test]
async fn a_missing_secret_fails_that_call_with_its_own_code() {
    let agent = calling(echo(|_, _| async { Ok("ran".into()) })).1.build().unwrap();
    for (secrets, why) in [
        (Secrets::default(), "The run's user has no secret `TOKEN`."),
        (Secrets::of("ada").with_unreadable("TOKEN", "No key."), "cannot be read. No key."),
    ] {
        let played = play(agent.start(RunRequest::new("Go").secrets(secrets))).await;
        assert_eq!(played.each("tool_failed", "/error/code"), json!(["missing_secret"]));
        assert!(played.results()[0].ends_with(why) && played.outcome.is_ok());
    }
}

#[tokio::test]
async fn a_session_keeps_the_secrets_of_its_paused_turn_and_a_checkpoint_does_not() {
    let tool = echo(|secret, _| async move { Ok((secret == SECRET).into()) }).needs_approval();
    let session = Session::new(calling(tool).1.build().unwrap());
    let paused = play(session.start(request())).await;
    let checkpoint = paused.response().checkpoint.clone().unwrap();
    assert!(!json!(checkpoint).to_string().contains(MARK));

    let approval = (session.pending()[0].call_id.clone(), Decision::approve());
    let again = RunRequest::resume(checkpoint).decide(approval.0.clone(), Decision::approve());
    for run in [session.agent().start(again.secrets(secrets())), session.resume([approval])] {
        assert_eq!(play_after(paused.events.clone(), run, |_, _| {}).await.results(), ["true"]);
    }
}

/// Notes whose secrets each request has.
struct Signing(Script, Effects);

impl Model for Signing {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn stream(&self, request: ModelRequest<'_>) -> ModelStream {
        self.1.note(format!("{} {}", self.name(), request.secrets.holder()));
        self.0.stream(request)
    }
}

#[tokio::test]
async fn sub_agents_and_compaction_use_the_same_user_s() {
    let effects = Effects::default();
    let signing = |script: Script, name| Signing(script.named(name), effects.clone());
    let helper = Agent::builder(signing(Script::new().says("Helped."), "helper")).name("helper");
    let agent = Agent::builder(Script::new().calls("helper", json!({"task": "Go"})).says("Done."))
        .delegate(helper.build().unwrap())
        .compaction_model(signing(Script::new().says("In short."), "summariser"))
        .context_window(2000);
    let earlier = [Message::user("word ".repeat(600)), Message::assistant("word ".repeat(600))];
    let played = play(agent.build().unwrap().start(request().history(earlier.into()))).await;
    assert_eq!(effects.all(), ["summariser ada", "helper ada"]);
    assert_eq!(played.each("context_compacted", "/model"), json!(["summariser"]));
    assert_eq!(played.each("run_started", "/user"), json!(["ada", "ada"]));
}

proptest! {
    #![proptest_config(seeded(300))]

    /// With two letters, secrets overlap each other and are often begun and not finished.
    #[test]
    fn no_way_of_splitting_a_stream_lets_a_secret_through(
        values in prop::collection::vec("[aé]{4,7}", 1..3),
        pieces in prop::collection::vec("[aé]{0,6}x?", 0..12),
    ) {
        let named = values.iter().enumerate();
        let secrets = named.fold(Secrets::default(), |it, (n, value)| it.with(n.to_string(), value));
        let whole = pieces.concat();
        let tool = dynamic_tool("echo", "", any_object(), move |_, call| {
            pieces.iter().for_each(|piece| call.output(piece));
            async { Ok(()) }
        });
        let agent = calling(tool).1.build().unwrap();
        let played = block_on(play(agent.start(RunRequest::new("Go").secrets(secrets))));
        let (live, result) = (played.joined("tool_output_delta", "/text"), &played.results()[0]);
        prop_assert!(result.starts_with(&live));
        prop_assert!(values.iter().all(|value| !result.contains(value)));
        prop_assert_eq!(result.matches('x').count(), whole.matches('x').count());
        prop_assert_eq!(*result == whole, values.iter().all(|value| !whole.contains(value)));
    }
}
