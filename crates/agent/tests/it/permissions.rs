use crate::support::*;

/// Its subject is a command line split at `;`, in which `>` is a redirection and `$` is opaque.
struct Shell(ToolSpec);

impl Tool for Shell {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn call(&self, _: Value, _: ToolContext) -> ToolFuture<'_> {
        Box::pin(async { Ok("ran".into()) })
    }

    fn subject(&self, arguments: &Value) -> Option<Subject> {
        let line = arguments["what"].as_str()?;
        let mut subject = Subject::new(line);
        subject.parts = line.split("; ").map(str::to_owned).collect();
        subject.aliases = subject.parts.iter().map(|part| part.replace("/bin/", "")).collect();
        (subject.exceeds_parts, subject.opaque) = (line.contains('>'), line.contains('$'));
        Some(match line.split(' ').next() {
            Some("narrow") => subject.needs_narrow_rule("Careful."),
            Some("exact") => subject.needs_exact_rule("Careful."),
            Some("person") => subject.needs_person("Careful.").needs_exact_rule("Less so."),
            _ => subject,
        })
    }
}

fn agent(tool: &str, arguments: Value) -> AgentBuilder {
    let effects = Effects::default();
    let shell = Shell(effects.tool("sh").needs_approval().spec().clone());
    let builder = Agent::builder(two_steps(Reply::new().call(tool, arguments), "Done."));
    builder.tool(shell).tool(effects.tool("look")).tool(effects.tool("pay").needs_approval())
}

fn verdict(played: &Played) -> &'static str {
    let seen = [("tool_called", "runs"), ("input_requested", "asks"), ("tool_denied", "denied")];
    seen.iter().find(|(event, _)| played.count(event) > 0).unwrap().1
}

#[tokio::test]
async fn deny_wins_then_ask_then_allow_then_the_tools_default() {
    for (rules, tool, subject, expected) in [
        ("", "look", "x", "runs"),
        ("", "pay", "x", "asks"),
        ("+pay", "pay", "x", "runs"),
        ("+p*", "pay", "x", "runs"),
        ("+pay,?pay", "pay", "x", "asks"),
        ("+pay,?pay,-pay", "pay", "x", "denied"),
        ("?look(secret*)", "look", "secrets", "asks"),
        ("?look(secret*)", "look", "no secrets", "runs"),
        ("+pay.seconds(0)", "pay", "x", "runs"),
        ("+pay.seconds(1)", "pay", "x", "asks"),
        ("-look.what(a*b*c)", "look", "a-c-b-c", "denied"),
        ("-look.what(ab*bc)", "look", "abc", "runs"),
        ("+sh(test*)", "sh", "test -q", "runs"),
        ("+sh(test*)", "sh", "test; rm x", "asks"),
        ("+sh(test*),+sh(rm *)", "sh", "test; rm x", "runs"),
        ("+sh(test*)", "sh", "test > x", "asks"),
        ("+sh(test > x)", "sh", "test > x", "runs"),
        ("+sh(test*)", "sh", "test $X", "asks"),
        ("+sh.what(test*)", "sh", "test; rm x", "asks"),
        ("+sh(ls \\*)", "sh", "ls *", "runs"),
        ("+sh(ls \\*)", "sh", "ls x", "asks"),
        ("+sh,-sh(rm *)", "sh", "ls; /bin/rm x", "denied"),
        ("+sh,-sh(rm *)", "sh", "$X", "asks"),
        ("+sh", "sh", "$X", "runs"),
        ("+sh,+*,+sh(*),+sh(* *),+sh.what(n*)", "sh", "narrow x", "asks"),
        ("+sh(narrow*)", "sh", "narrow x", "runs"),
        ("+sh,+sh(narrow*)", "sh", "narrow x; ls", "asks"),
        ("+sh,+sh(exact*)", "sh", "exact x", "asks"),
        ("+sh(exact x)", "sh", "exact x", "runs"),
        ("+sh,+sh(person*),+sh(person x)", "sh", "person x", "asks"),
        ("-sh(person*)", "sh", "person x", "denied"),
    ] {
        let mut builder = agent(tool, slow(subject, 0));
        for rule in rules.split_terminator(',') {
            builder = match rule.split_at(1) {
                ("+", rule) => builder.allow(rule),
                ("?", rule) => builder.ask(rule),
                (_, rule) => builder.deny(rule),
            };
        }
        let played = play(builder.build().unwrap().run_stream("Go")).await;
        assert_eq!(verdict(&played), expected, "{rules} on {tool}({subject})");
    }
}

#[tokio::test]
async fn the_model_hears_why_a_call_was_refused() {
    let played =
        play(agent("sh", what("rm x")).deny("sh(rm *)").build().unwrap().run_stream("Go")).await;
    assert_eq!(played.results(), ["Denied: The rule `sh(rm *)` forbids this call."]);
}

#[tokio::test]
async fn with_nobody_to_ask_the_denial_names_a_rule_that_works() {
    let request = || RunRequest::new("Go").ask(AskMode::Deny);
    let denied = play(agent("sh", what("ls *.rs > x")).build().unwrap().start(request())).await;
    let rule = denied.results()[0].split('`').nth(1).unwrap().to_owned();
    assert_eq!(rule, "sh(ls \\*.rs > x)");
    let allowed = agent("sh", what("ls *.rs > x")).allow(rule).build().unwrap();
    assert_eq!(play(allowed.start(request())).await.results(), ["ran"]);
}

#[tokio::test]
async fn a_callback_sees_the_context_and_cannot_undo_a_deny_rule() {
    for (user, subject, expected) in
        [("ada", "x", "runs"), ("bob", "x", "asks"), ("ada", "all", "denied")]
    {
        let builder =
            agent("pay", what(subject)).deny("pay(all)").permission(|request| async move {
                if request.context.unwrap() == "ada" { Permission::Allow } else { request.by_rules }
            });
        let run = builder.build().unwrap().start(RunRequest::new("Go").context(json!(user)));
        assert_eq!(verdict(&play(run).await), expected);
    }
}

#[test]
fn rules_that_name_no_tool_are_listed() {
    let agent = agent("sh", json!({})).allow("sh(ls)").deny("shh").ask("l*").build().unwrap();
    assert_eq!(agent.unused_rules(), ["shh"]);
}

/// Its callback never answers for the call whose `what` is `slow`, until `release` is cancelled.
fn slow_to_permit(effects: &Effects, calls: [&str; 2], release: &CancellationToken) -> Agent {
    let reply = calls.iter().fold(Reply::new(), |reply, it| reply.call("read", what(it)));
    let release = release.clone();
    let callback = move |request: PermissionRequest| {
        let release = release.clone();
        async move {
            if request.arguments["what"] == "slow" {
                release.cancelled().await;
            }
            Permission::Allow
        }
    };
    let builder = Agent::builder(two_steps(reply, "Done.")).tool(effects.tool("read").read_only());
    builder.permission(callback).build().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_slow_callback_holds_up_no_other_call() {
    for calls in [["slow", "quick"], ["quick", "slow"]] {
        let (effects, release) = (Effects::default(), CancellationToken::new());
        let run = slow_to_permit(&effects, calls, &release).run_stream("Go");
        let played = play_with(run, |event, _| {
            if is(event, "tool_completed") {
                release.cancel();
            }
        });
        let played = tokio::time::timeout(seconds(60), played).await.unwrap();
        assert_eq!(effects.all(), ["quick", "slow"]);
        assert_eq!(played.results(), calls.map(|it| format!("did {it}")));
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_can_be_suspended_or_cancelled_while_a_callback_is_at_work() {
    let (effects, release) = (Effects::default(), CancellationToken::new());
    let agent = slow_to_permit(&effects, ["slow", "quick"], &release);
    let cancelled = play_with(agent.run_stream("Go"), cancel_on("tool_completed")).await;
    assert!(cancelled.results()[0].contains("It did not run"));

    let suspended = play_with(agent.run_stream("Go"), |event, handle| {
        if is(event, "tool_completed") {
            handle.suspend();
        }
    });
    let suspended = suspended.await;
    release.cancel();
    assert_eq!(suspended.resume(&agent, Vec::new()).await.results(), ["did slow", "did quick"]);
}
