//! Tools that break off to ask the user.

use runstream_agent::{NeedsInput, Tool, ToolContext, ToolFuture, ToolSpec};

use crate::support::*;

/// Asks what `ask` says, and then gives what it was told. It needs approval.
struct Asker(ToolSpec, fn() -> NeedsInput);

impl Tool for Asker {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn call(&self, _: Value, context: ToolContext) -> ToolFuture<'_> {
        Box::pin(async move {
            let answered = context.answered().ok_or_else(|| self.1().state("half"))?;
            let state = &answered.request.prompt.state;
            Ok(json!([state, answered.is_accepted(), answered.content()]).into())
        })
    }
}

fn form() -> NeedsInput {
    let fields = json!({"city": {"type": "string"}, "boxes": {"type": "integer", "default": 1}});
    NeedsInput::form(
        "Where to?",
        json!({"type": "object", "properties": fields, "required": ["city"]}),
    )
}

fn shipping(ask: fn() -> NeedsInput) -> AgentBuilder {
    let mut spec = ToolSpec::new("ship", "", any_object());
    spec.needs_approval = true;
    Agent::builder(two_steps(Reply::new().call("ship", json!({})), "Done.")).tool(Asker(spec, ask))
}

#[tokio::test]
async fn a_tool_is_called_again_with_the_decision_and_needs_no_second_approval() {
    for (decision, result) in [
        (Decision::answer(json!({"city": "Oslo"})), r#"["half",true,{"city":"Oslo","boxes":1}]"#),
        (Decision::deny(""), r#"["half",false,null]"#),
        (Decision::cancel(), r#"["half",false,null]"#),
    ] {
        let agent = || shipping(form).build().unwrap();
        let asked =
            play(agent().run_stream("Go")).await.resume(&agent(), vec![Decision::approve()]).await;
        assert_eq!(asked.each("input_requested", "/message"), json!([null, "Where to?"]));
        let done = asked.resume(&agent(), vec![decision]).await;
        assert_eq!(done.results(), [result]);
        assert_eq!((done.count("tool_called"), done.count("input_requested")), (2, 2));
    }
}

#[tokio::test]
async fn an_answer_that_does_not_fit_the_form_is_refused() {
    let run = shipping(form).allow("*").build().unwrap().run_stream("Go");
    let played = play_with(run, |event, handle| {
        let Some(InputRequest { call_id, .. }) = event.kind.input_request() else { return };
        for unfit in
            [Decision::approve(), Decision::answer("Oslo"), Decision::answer(json!({"city": 1}))]
        {
            assert!(matches!(handle.decide(&call_id, unfit), Err(Refused::DoesNotFit(_))));
        }
        let edit = handle.decide(&call_id, Decision::approve_with(json!({"city": "Oslo"})));
        assert_eq!(edit, Err(Refused::WrongAction(InputReason::Elicitation)));
        handle.cancel();
    });
    assert!(played.await.results()[0].ends_with("It may have done part of its work."));
}

#[tokio::test]
async fn nothing_waits_where_there_is_nobody_to_ask_or_the_request_is_unfit() {
    let cases: [(fn() -> NeedsInput, _); 4] = [
        (form, "false"),
        (|| NeedsInput::authorization("Sign in.", "https://a.invalid"), "nobody to ask"),
        (|| NeedsInput::page("Look.", "javascript:alert(1)"), "no http:// or https:// address"),
        (|| NeedsInput::form("Say.", json!({"type": "string"})), "of type `object`"),
    ];
    for (ask, phrase) in cases {
        let agent = shipping(ask).allow("*").build().unwrap();
        let results = play(agent.start(RunRequest::new("Go").ask(AskMode::Deny))).await.results();
        assert!(results[0].contains(phrase), "{results:?}");
    }
}
