//! Going on after a provider refuses a part of the conversation, in words that mean nothing to us.

use ModelErrorKind::*;

use crate::support::*;

fn wire(request: &ScriptRequest) -> String {
    json!(request.messages).to_string()
}

/// Refuses what `refuses` picks. Told to `fetch X`, it calls the tool of that name once.
fn picky(kind: ModelErrorKind, refuses: impl Fn(&str) -> bool + Send + Sync + 'static) -> Script {
    Script::from_fn(move |request| match request.messages.last().unwrap().text() {
        _ if refuses(&wire(request)) => Reply::new().fail(ModelError::new(kind, "E1234")),
        text if text.starts_with("fetch ") => Reply::new().call("fetch", what(&text[6..])),
        _ => Reply::new().text("Fine."),
    })
}

fn file(name: &str) -> File {
    let kind = if name.ends_with("pdf") { "application/pdf" } else { "image/png" };
    let mut file = File::new(kind, format!("DATA-{name}"));
    file.name = Some(name.into());
    file
}

fn agent(model: &Script) -> AgentBuilder {
    let fetch = dynamic_tool("fetch", "", any_object(), async |arguments, _| {
        Ok(match arguments["what"].as_str().unwrap() {
            "page" => ToolOutput::text("POISON"),
            "dump" => ToolOutput::text("row ".repeat(5000)),
            name => ToolOutput::text("Here.").with_file(file(name)),
        })
    });
    Agent::builder(model.clone()).tool(fetch)
}

fn earlier(turns: usize) -> Vec<Message> {
    let turn = |n| [Message::user(format!("Q{n} {}", "word ".repeat(80))), Message::assistant("A")];
    (0..turns).flat_map(turn).collect()
}

async fn turn(agent: &Agent, history: &[Message], input: impl Into<Input>) -> Played {
    play(agent.start(RunRequest::new(input).history(history.into()))).await
}

impl Played {
    fn remembers(&self, text: &str) -> bool {
        json!(self.response().history).to_string().contains(text)
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_file_gives_way_to_a_note_and_the_other_files_stay() {
    for kind in [InvalidRequest, Server, Connection] {
        let model = picky(kind, |wire| wire.contains("DATA-bad"));
        let agent = agent(&model).build().unwrap();
        let history = [Message::user("Look").with(file("old.png")), Message::assistant("Seen.")];
        let attached = Message::user("And these").with(file("bad.png")).with(file("good.png"));
        for input in [attached, Message::user("fetch bad.png").with(file("good.png"))] {
            let played = turn(&agent, &history, input).await;
            assert_eq!(played.outcome.as_ref().unwrap().output, "Fine.");
            assert!(
                played
                    .joined("context_set_aside", "/notice")
                    .ends_with("the file bad.png (image/png).")
            );
            assert_eq!(played.each("context_set_aside", "/error/message"), json!(["E1234"]));
            assert!(played.remembers("DATA-old") && played.remembers("DATA-good"));
            assert!(
                played.remembers("bad.png (image/png) was left out")
                    && played.wire().contains("DATA-bad")
            );

            let next = turn(&agent, &played.response().history, "Never mind").await;
            assert_eq!(next.count("step_started"), 1);
        }
    }
}

#[tokio::test]
async fn a_new_model_loses_only_what_it_refuses() {
    let signed = Part::reasoning("Hm").with_provider(ProviderData::new("p", json!("STALE")));
    let history = [
        Message::user("Look").with(file("a.png")).with(file("b.pdf")),
        Message::new(Role::Assistant, vec![signed, Part::text("Seen.")]),
    ];
    let all = ["STALE", "DATA-a.png", "DATA-b.pdf"];
    for refused in all {
        let agent = agent(&picky(InvalidRequest, move |wire| wire.contains(refused)));
        let played = turn(&agent.build().unwrap(), &history, "Go on").await;
        assert_eq!(all.map(|it| played.remembers(it)), all.map(|it| it != refused));
        played.outcome.unwrap();
    }
}

#[tokio::test]
async fn input_that_cannot_fit_fails_its_own_turn_and_the_next_works() {
    let paste = Message::user("pasted ".repeat(14_000));
    let scan = Message::user("Read it").with(File::new("application/pdf", "A".repeat(90_000)));
    for (kind, input) in
        [(ContextTooLong, &paste), (InvalidRequest, &paste), (ContextTooLong, &scan)]
    {
        for window in [8000, 1_000_000] {
            let model = picky(kind, |wire| wire.len() > 32_000);
            let agent = agent(&model).context_window(window).build().unwrap();
            let failed = turn(&agent, &earlier(20), input.clone()).await;
            assert_eq!(failed.error().code(), kind.to_string());
            assert_eq!(failed.response().history[..40], earlier(20));

            // A caller that keeps the history itself sends both messages as the next input.
            let history = [failed.response().history.clone(), vec![Message::user("Hi")]].concat();
            let next = play(agent.run_stream(history)).await;
            assert_eq!(next.outcome.as_ref().unwrap().history[..40], earlier(20));
            assert!(next.count("context_set_aside") == 1 && next.remembers("was left out"));
        }
    }
}

#[tokio::test]
async fn an_overflow_in_unknown_words_is_compacted_and_no_result_is_lost() {
    let model = picky(InvalidRequest, |wire| wire.len() > 24_000);
    let played = turn(&agent(&model).build().unwrap(), &earlier(20), "fetch dump").await;
    assert_eq!(played.outcome.as_ref().unwrap().output, "Fine.");
    assert!(played.count("context_compacted") > 0 && played.count("context_set_aside") == 0);
}

#[tokio::test]
async fn a_result_that_is_refused_gives_way_to_a_note() {
    for (kind, input) in
        [(InvalidRequest, "page"), (ContentFilter, "page"), (ContextTooLong, "dump")]
    {
        let model = picky(kind, |wire| wire.contains("POISON") || wire.len() > 16_000);
        let played =
            turn(&agent(&model).build().unwrap(), &earlier(3), format!("fetch {input}")).await;
        assert_eq!(played.outcome.as_ref().unwrap().history[..6], earlier(3), "{kind}");
        assert!(played.joined("context_set_aside", "/notice").ends_with("a result of `fetch`."));
    }
}

#[tokio::test]
async fn a_filtered_prompt_is_a_refusal_and_the_next_turn_works() {
    let declines = Script::from_fn(|request| match wire(request).contains("POISON") {
        true => Reply::new().finish(Finish::Refusal),
        false => Reply::new().text("Fine."),
    });
    for model in [picky(ContentFilter, |wire| wire.contains("POISON")), declines] {
        let agent = agent(&model).build().unwrap();
        let refused = turn(&agent, &earlier(3), "POISON").await;
        assert_eq!(refused.ending(), (Status::Completed, StopReason::Refusal));
        assert_eq!(model.requests().len(), 2, "the filter is tried only once more");
        let next = turn(&agent, &refused.response().history, "Hi").await;
        assert_eq!(
            (&*next.response().output, &next.response().history[..6]),
            ("Fine.", &earlier(3)[..])
        );
    }
}

#[tokio::test]
async fn earlier_turns_go_only_when_nothing_else_helps() {
    let model = picky(InvalidRequest, |wire| wire.contains("Q0 "));
    let history = [vec![Message::system("House rules")], earlier(8)].concat();
    let played = turn(&agent(&model).build().unwrap(), &history, "Hi").await;
    assert_eq!(played.outcome.as_ref().unwrap().history[0], history[0]);
    assert!(played.remembers("Q7 ") && played.remembers("Earlier messages were left out"));

    let kept = turn(&agent(&model).compaction(false).build().unwrap(), &history, "Hi").await;
    assert_eq!((kept.error().code(), kept.remembers("Q0 ")), ("invalid_request", true));
    assert!(kept.error().message().contains("compaction = false"));
}

#[tokio::test(start_paused = true)]
async fn nothing_is_lost_if_the_fault_is_not_in_the_conversation() {
    let history = [earlier(20), vec![Message::user("Look").with(file("a.png"))]].concat();
    for kind in [InvalidRequest, ContextTooLong, Server, ContentFilter] {
        let model = picky(kind, |_| true);
        let played = turn(&agent(&model).build().unwrap(), &history, "Hi").await;
        assert_eq!(played.response().history[..41], history, "{kind}");
        assert!(model.requests().len() <= 20, "{kind}: {}", played.outline());
    }
    let outage = (0..4).fold(Script::new(), |script, _| script.fails(Server, "Down."));
    let played =
        turn(&agent(&outage.says("Up.").says("Fine.")).build().unwrap(), &history, "Hi").await;
    assert!(played.response().output == "Fine." && played.remembers("DATA-a.png"));
}

struct Blind(Script);

impl Model for Blind {
    fn name(&self) -> &str {
        "blind"
    }

    fn stream(&self, request: ModelRequest<'_>) -> ModelStream {
        assert!(request.cache_key.is_some_and(|key| key.len() == 16));
        self.0.stream(request)
    }

    fn accepts(&self, _: &File) -> bool {
        false
    }
}

#[tokio::test]
async fn a_file_that_the_model_is_known_not_to_take_is_not_sent_and_stays_for_another() {
    let model = picky(InvalidRequest, |wire| wire.contains("DATA"));
    let agent = Agent::builder(Blind(model.clone())).build().unwrap();
    let played = turn(&agent, &[], Message::user("Look").with(file("a.png"))).await;
    assert_eq!(
        played.each("log", "/content"),
        json!(["blind does not take the file a.png (image/png)."])
    );
    assert!(
        played.outcome.is_ok() && model.requests().len() == 1 && played.remembers("DATA-a.png")
    );
}

#[tokio::test]
async fn a_refusal_that_was_a_fluke_costs_nothing() {
    let history = [earlier(20), vec![Message::user("Look").with(file("a.png"))]].concat();
    let model = Script::new().fails(InvalidRequest, "E1").says("Fine.");
    let played = turn(&agent(&model).build().unwrap(), &history, "Hi").await;
    assert_eq!(played.outcome.unwrap().history[..41], history);
}

#[tokio::test]
async fn one_bad_file_among_old_ones_goes_alone() {
    let names = ["a.png", "bad.png", "c.png"];
    let looked = names.map(file).into_iter().fold(Message::user("Look"), Message::with);
    let agent = agent(&picky(InvalidRequest, |wire| wire.contains("DATA-bad"))).build().unwrap();
    let played = turn(&agent, &[looked, Message::assistant("Seen.")], "Hi").await;
    assert_eq!(names.map(|name| played.remembers(&format!("DATA-{name}"))), [true, false, true]);
}

#[tokio::test]
async fn an_answer_that_a_filter_cut_takes_only_its_own_exchange_with_it() {
    let history = [earlier(6), vec![Message::user("How?"), Message::assistant("POISON")]].concat();
    let agent = agent(&picky(ContentFilter, |wire| wire.contains("POISON"))).build().unwrap();
    let played = turn(&agent, &history, "Hi").await;
    assert_eq!(
        (&*played.response().output, &played.response().history[..12]),
        ("Fine.", &earlier(6)[..])
    );
}

#[tokio::test(start_paused = true)]
async fn what_only_a_fallback_refuses_stays_for_the_first_choice() {
    let spare = picky(InvalidRequest, |wire| wire.contains("DATA"));
    let agent = agent(&picky(Server, |_| true)).fallback(spare).build().unwrap();
    let played = turn(&agent, &[], Message::user("Look").with(file("a.png"))).await;
    assert!(played.response().output == "Fine." && played.remembers("DATA-a.png"));
    assert!(played.joined("log", "/content").ends_with("without the file a.png (image/png)."));
}

#[tokio::test]
async fn a_summariser_that_does_not_work_costs_no_earlier_turn() {
    for kind in [Auth, InvalidRequest] {
        let agent = agent(&picky(ContextTooLong, |wire| wire.len() > 8000));
        let agent = agent.compaction_model(picky(kind, |_| true)).build().unwrap();
        let played = turn(&agent, &earlier(20), "Hi").await;
        assert!(played.count("context_compacted") > 0 && played.count("context_set_aside") == 0);
        played.outcome.unwrap();
    }
}

#[tokio::test]
async fn a_firewall_or_a_lack_of_credit_for_one_message_ends_no_conversation() {
    for (kind, status, goes_on) in [(Auth, 403, true), (Quota, 402, true), (Auth, 401, false)] {
        let model = Script::from_fn(move |request| {
            let mut error = ModelError::new(kind, "No.");
            error.status = Some(status);
            if wire(request).contains("DROP") {
                Reply::new().fail(error)
            } else {
                Reply::new().text("Fine.")
            }
        });
        let agent = agent(&model).build().unwrap();
        let failed = turn(&agent, &earlier(3), "DROP TABLE ".repeat(99)).await;
        assert_eq!(
            (failed.error().code(), &failed.response().history[..6]),
            (&*kind.to_string(), &earlier(3)[..])
        );
        assert_eq!(turn(&agent, &failed.response().history, "Hi").await.outcome.is_ok(), goes_on);
    }
}

#[tokio::test]
async fn an_old_result_that_is_now_refused_goes_even_with_compaction_off() {
    let first = agent(&picky(InvalidRequest, |_| false)).build().unwrap();
    let history = turn(&first, &earlier(2), "fetch page").await.outcome.unwrap().history;
    let second = agent(&picky(InvalidRequest, |wire| wire.contains("POISON"))).compaction(false);
    let played = turn(&second.build().unwrap(), &history, "Hi").await;
    assert_eq!(played.outcome.unwrap().history[..6], history[..6]);
}
