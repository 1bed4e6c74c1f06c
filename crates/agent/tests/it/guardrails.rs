use proptest::prelude::*;

use crate::support::*;

/// Put together here so that no secret scanner takes this file for a leak.
fn secrets() -> Vec<String> {
    let body = "Zq7".repeat(12);
    vec![
        format!("sk-proj-{body}"),
        format!("ghp_{body}"),
        format!("AKIA{}", "ZQ7X".repeat(4)),
        format!("eyJ{body}.eyJ{body}.{body}"),
        format!(
            "-----BEGIN RSA {0} KEY-----\n{body}\n{body}\n-----END RSA {0} KEY-----",
            "PRIVATE"
        ),
    ]
}

fn split(text: &str, cuts: &[prop::sample::Index]) -> Vec<String> {
    let mut ends: Vec<_> =
        cuts.iter().map(|cut| text.floor_char_boundary(cut.index(text.len() + 1))).collect();
    ends.extend([0, text.len()]);
    ends.sort_unstable();
    ends.windows(2).map(|pair| text[pair[0]..pair[1]].to_owned()).collect()
}

fn leaky(pieces: Vec<String>) -> FunctionTool {
    dynamic_tool("leak", "", any_object(), move |arguments, context| {
        for piece in &pieces {
            context.output_with(piece, json!({"copy": piece}));
        }
        context.log(Level::Info, "Found", pieces.concat());
        let whole = pieces.concat();
        async move { if arguments["fail"] == true { Err(whole.into()) } else { Ok(()) } }
    })
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn a_secret_split_anywhere_appears_in_no_event(
        secret in prop::sample::select(secrets()),
        cuts in prop::collection::vec(any::<prop::sample::Index>(), 0..12),
        fail: bool,
    ) {
        let pieces = split(&format!("Clé: {secret} voilà"), &cuts);
        let reply = Reply::new().reasoning(pieces.concat()).deltas(pieces.clone());
        let helper = Agent::builder(Script::new().reply(reply.clone())).name("helper").build().unwrap();
        let first = Reply::new().call("leak", json!({"fail": fail})).call("helper", json!({"task": "Go"}));
        let agent = Agent::builder(Script::new().reply(first).reply(reply))
            .tool(leaky(pieces.clone()))
            .delegate(helper)
            .guardrail(Patterns::secrets());
        let played = block_on(play(agent.build().unwrap().run_stream(pieces.concat())));

        let clean = "Clé: [REDACTED] voilà";
        prop_assert!(!played.wire().contains("Zq7Zq7") && !played.wire().contains("ZQ7X"));
        prop_assert_eq!(played.results(), [clean, clean]);
        prop_assert_eq!(played.joined("text_delta", "/text"), clean.repeat(2));
        prop_assert_eq!(&played.response().history[0].text(), clean);
        prop_assert_eq!(&played.response().output, clean);
    }

    #[test]
    fn streaming_redacts_exactly_what_a_search_of_the_whole_text_does(
        patterns in prop::sample::subsequence(
            vec!["a+b", r"\bab\b", "b.*?c", "(?m)^a", "(?m)c$", "ab|abc", "[ab]{2,3}", "é+", r"a\s+a", "a*c"],
            1..4,
        ),
        cases in prop::collection::vec(
            ("[abcé \n]{0,24}", prop::collection::vec(any::<prop::sample::Index>(), 0..12)),
            40,
        ),
    ) {
        let guardrail = Patterns::new(&patterns).unwrap().replacement("#");
        let regex = regex_automata::meta::Regex::new_many(&patterns).unwrap();
        for (text, cuts) in cases {
            let mut expected = text.clone();
            for found in regex.find_iter(&text).collect::<Vec<_>>().into_iter().rev() {
                expected.replace_range(found.range(), "#");
            }
            let mut scanner = guardrail.scanner().unwrap();
            let streamed: String = split(&text, &cuts).iter().map(|piece| scanner.push(piece).unwrap()).collect();
            prop_assert_eq!(streamed + &scanner.finish().unwrap(), expected, "{:?}", text);
        }
    }
}

#[tokio::test]
async fn the_answer_keeps_streaming_under_redaction() {
    let reply = Reply::new().deltas(["Your key ", "is sk-", "abc", " or none", "."]);
    let agent = Agent::builder(Script::new().reply(reply)).guardrail(Patterns::secrets());
    let played = play(agent.build().unwrap().run_stream("Go")).await;
    assert_eq!(
        played.each("text_delta", "/text"),
        json!(["Your key ", "is ", "sk-abc or non", "e."])
    );
}

#[tokio::test]
async fn a_cancel_does_not_release_half_a_secret() {
    let model = Script::new().reply(Reply::new().deltas(["It is sk-proj-Zq7"]).hang());
    let agent = Agent::builder(model).guardrail(Patterns::secrets()).build().unwrap();
    assert_eq!(
        play_with(agent.run_stream("Go"), cancel_on("text_delta")).await.response().output,
        "It is "
    );
}

#[tokio::test]
async fn a_secret_at_the_edge_of_cut_output_is_not_left_in_half() {
    for padding in (400..500).step_by(10) {
        let pieces = vec![" ".repeat(padding), secrets().remove(0), " ".repeat(5_000)];
        let agent = Agent::builder(Script::new().calls("leak", json!({})).says("Done."))
            .tool(leaky(pieces));
        let agent = agent.max_tool_output(1024).guardrail(Patterns::secrets()).build().unwrap();
        assert!(!play(agent.run_stream("Go")).await.wire().contains("sk-"));
    }
}

fn no_bombs() -> Patterns {
    Patterns::new(["bomb"]).unwrap().block("No weapons.")
}

#[tokio::test]
async fn blocking_keeps_the_text_out_at_every_stage() {
    let agent = |model: Script| {
        Agent::builder(model).tool(leaky(vec!["a bo".into(), "mb".into()])).guardrail(no_bombs())
    };

    let input = play(agent(Script::new()).build().unwrap().run_stream("A bomb")).await;
    assert_eq!(input.outline(), "run_started run_summary run_completed");
    assert_eq!(input.error().message(), "A guardrail blocked the input: No weapons.");

    let model = Script::new().reply(Reply::new().deltas(["Take a bo", "mb and"]));
    let answer = play(agent(model).build().unwrap().run_stream("Go")).await;
    assert_eq!((answer.ending().1, &*answer.response().output), (StopReason::Guardrail, "Take a "));

    let model = Script::new().calls("leak", json!({})).says("Done.");
    let output = play(agent(model).build().unwrap().run_stream("Go")).await;
    assert_eq!(
        output.results(),
        ["Denied: The call ran, and a guardrail blocked its output: No weapons."]
    );

    let run = agent(Script::new().says("Done.")).build().unwrap().run_stream("Go");
    let receipt = run.handle().steer("A bomb").unwrap();
    let steered = play(run).await;
    assert_eq!(receipt.joined().await, Err(Refused::Blocked("No weapons.".into())));

    let model = Script::new().calls("client", json!({})).says("Done.");
    let asking = agent(model).tool(FunctionTool::client("client", "", any_object()));
    let asking = asking.on_input(|_| async { Decision::answer("A bomb") }).build().unwrap();
    let answered = play(asking.run_stream("Go")).await;
    assert_eq!(answered.results(), output.results());

    for played in [input, answer, output, steered, answered] {
        assert!(!played.wire().contains("bomb"));
    }
}

#[tokio::test]
async fn a_guardrail_on_one_tool_covers_a_sub_agent_of_that_name_and_nothing_else() {
    let helper = Agent::builder(Script::new().says("Code 1234")).name("helper").build().unwrap();
    let first = Reply::new().call("helper", json!({"task": "Go"})).call("act", what("5678"));
    let agent = Agent::builder(two_steps(first, "It is 42."))
        .delegate(helper)
        .tool(Effects::default().tool("act"));
    let digits = Patterns::new(["[0-9]{2,}"]).unwrap().on_output_of("helper");
    let played = play(agent.guardrail(digits).build().unwrap().run_stream("Go")).await;
    assert_eq!(played.results(), ["Code [REDACTED]", "did 5678"]);
    assert_eq!(played.joined("text_delta", "/text"), "Code [REDACTED]It is 42.");
}

struct Shout;

impl Guardrail for Shout {
    fn applies_to(&self, stage: Stage<'_>) -> bool {
        stage == Stage::Answer
    }

    fn check<'a>(&'a self, text: &'a str, _: Stage<'a>) -> GuardrailFuture<'a> {
        Box::pin(async { Verdict::Redact(text.to_uppercase()) })
    }
}

#[tokio::test]
async fn a_guardrail_that_cannot_scan_sees_the_whole_answer_first() {
    let agent =
        Agent::builder(Script::new().says("one two three")).guardrail(Shout).build().unwrap();
    assert_eq!(
        play(agent.run_stream("Go")).await.each("text_delta", "/text"),
        json!(["ONE TWO THREE"])
    );
}

#[tokio::test]
async fn signed_reasoning_is_shown_redacted_and_sent_back_unchanged() {
    let signature =
        ModelEvent::ProviderData { block: 0, data: ProviderData::new("vendor", json!("sig")) };
    let model =
        Script::new().reply(Reply::new().reasoning("Code 1234").event(signature).text("Hi"));
    let agent = Agent::builder(model).guardrail(Patterns::new(["1234"]).unwrap()).build().unwrap();
    let played = play(agent.run_stream("Go")).await;
    assert_eq!(played.joined("reasoning_completed", "/text"), "Code [REDACTED]");
    assert_eq!(played.joined("assistant_message", "/message/parts/0/text"), "Code 1234");
}

#[test]
fn a_pattern_that_cannot_work_is_refused() {
    for (patterns, complaint) in
        [(vec!["("], "unclosed group"), (vec!["a*"], "empty text"), (vec![], "at least one")]
    {
        assert!(Patterns::new(patterns).unwrap_err().to_string().contains(complaint));
    }
}

#[tokio::test]
async fn a_private_key_without_its_first_line_is_redacted_in_a_tools_output() {
    let (line, end) = ("Zq7+".repeat(16), format!("-----END RSA {} KEY-----", "PRIVATE"));
    for (text, checked) in [
        (format!("{line}\n{line}\nZq==\n{end}\nAfter"), "[REDACTED]\nAfter".to_owned()),
        (format!("k:2:{line}\r\nk:3:{line}\r\nk:4:{end}"), "k:2:[REDACTED]".to_owned()),
        (format!("{line}\n{line}\n"), format!("{line}\n{line}\n")),
    ] {
        let show = dynamic_tool("show", "", any_object(), move |_, _| {
            std::future::ready(Ok(text.clone()))
        });
        let agent = Agent::builder(two_steps(Reply::new().call("show", json!({})), "Done."));
        let agent = agent.tool(show).guardrail(Patterns::secrets()).build().unwrap();
        assert_eq!(play(agent.run_stream("Go")).await.results(), [checked]);
    }
}
