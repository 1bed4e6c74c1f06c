//! Which calls of one response overlap.

use tokio::time::Instant;

use crate::support::*;

fn agent(effects: &Effects, calls: &[&str]) -> AgentBuilder {
    let call = |reply: Reply, tool: &&str| match *tool {
        "helper" | "reader" => reply.call(*tool, json!({"task": "Help"})),
        _ => reply.call(*tool, slow(tool, 1)),
    };
    let sub_agent = |name: &str, tool: FunctionTool| {
        let model = two_steps(Reply::new().call("inner", slow(name, 1)), "Helped.");
        Agent::builder(model).name(name).tool(tool).build().unwrap()
    };
    Agent::builder(two_steps(calls.iter().fold(Reply::new(), call), "Done."))
        .tools([effects.tool("read").read_only(), effects.tool("write")])
        .tools([
            effects.tool("pay").needs_approval(),
            FunctionTool::client("client", "", any_object()),
        ])
        .delegate(sub_agent("helper", effects.tool("inner")))
        .delegate(sub_agent("reader", effects.tool("inner").read_only()))
}

#[tokio::test(start_paused = true)]
async fn reads_overlap_and_sub_agents_do_and_all_else_keeps_its_order() {
    for (calls, took) in [
        (&["read", "read", "read"][..], 1),
        (&["write", "read"], 2),
        (&["read", "write"], 2),
        (&["write", "write"], 2),
        (&["read", "read", "write", "read", "read"], 3),
        (&["helper", "helper", "reader"], 1),
        (&["helper", "read"], 2),
        (&["write", "helper"], 2),
        (&["reader", "read"], 1),
        (&["missing", "read", "missing", "read"], 1),
    ] {
        let (effects, started) = (Effects::default(), Instant::now());
        play(agent(&effects, calls).build().unwrap().run_stream("Go")).await.outcome.unwrap();
        assert_eq!(started.elapsed().as_secs(), took, "{calls:?}");
        if took == calls.len() as u64 {
            assert_eq!(effects.all(), calls);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn approvals_are_asked_for_together_and_nothing_overtakes_one() {
    let effects = Effects::default();
    let agent = agent(&effects, &["pay", "write", "pay", "read"]).build().unwrap();
    let paused = play(agent.run_stream("Go")).await;
    let Response { pending, checkpoint, .. } = paused.response().clone();
    assert_eq!((pending.len(), effects.all().len()), (2, 0));

    let later = RunRequest::resume(checkpoint.unwrap())
        .decide(pending[1].call_id.clone(), Decision::approve());
    let paused = play_after(paused.events, agent.start(later), |_, _| {}).await;
    assert_eq!((paused.response().pending.len(), effects.all().len()), (1, 0));
    paused.resume(&agent, vec![Decision::approve()]).await.outcome.unwrap();
    assert_eq!(effects.all(), ["pay", "write", "pay", "read"]);
}

#[tokio::test(start_paused = true)]
async fn a_clients_calls_are_handed_out_together_in_their_turn() {
    let effects = Effects::default();
    let agent = agent(&effects, &["write", "client", "client", "read"]).build().unwrap();
    let paused = play(agent.run_stream("Go")).await;
    assert!(
        paused.outline().ends_with("tool_completed input_requested input_requested run_paused")
    );
    assert_eq!(effects.all(), ["write"]);
    paused.resume(&agent, vec![Decision::answer(1), Decision::answer(2)]).await.outcome.unwrap();
    assert_eq!(effects.all(), ["write", "read"]);
}

/// What it acts on is the latest effect, as a path's target may be a link that was just made.
struct FollowsLinks(FunctionTool, Effects);

impl Tool for FollowsLinks {
    fn spec(&self) -> &ToolSpec {
        self.0.spec()
    }

    fn call(&self, arguments: Value, context: ToolContext) -> ToolFuture<'_> {
        self.0.call(arguments, context)
    }

    fn subject(&self, _: &Value) -> Option<Subject> {
        Some(Subject::new(self.1.all().pop().unwrap_or_default()))
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_is_judged_again_when_its_turn_comes() {
    let effects = Effects::default();
    let agent = agent(&effects, &["read", "write", "open"]).deny("open(write)");
    let agent = agent.tool(FollowsLinks(effects.tool("open"), effects.clone())).build().unwrap();
    let played = play(agent.run_stream("Go")).await;
    assert_eq!((played.each("tool_denied", "/tool"), effects.all().len()), (json!(["open"]), 2));
}
