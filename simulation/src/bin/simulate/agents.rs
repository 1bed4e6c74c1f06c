//! All that a node reaches but its store: a model, tools, an outside agent, and a back end that takes
//! webhooks. They act at random, and note in the ledger what they are given.

use futures_util::{FutureExt, Stream, StreamExt, future::BoxFuture, stream};
use runstream_agent::{
    Agent, FunctionTool, Model, ModelError, ModelErrorKind, ModelRequest, ModelStream, Reply,
    Upstream, UpstreamEvent, UpstreamRequest, UpstreamStream, dynamic_tool,
};
use runstream_host::Webhook;
use runstream_protocol::{CallId, Finish, Message, Role, RunId, Usage};
use runstream_simulation::note;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    cluster::{cluster, database, ledger},
    ledger::{Effect, Prompt, marks},
    machine::Process,
    messages::LARGE_BYTES,
    runner::{ensure, fail},
    scenario::{one_in, pick, up_to},
};

pub(crate) const OUTSIDE_AGENT: &str = "outside";
/// The tool that needs approval.
pub(crate) const PAY: &str = "pay";
/// The tool that is `retry_safe`.
pub(crate) const LOOK_UP: &str = "look_up";
const WRITE: &str = "write";
const POISON: &str = "poison";
const SUB_AGENT: &str = "helper";

/// They are built before the histories fork, which saves each the time.
#[derive(Clone)]
pub(crate) struct Agents([Agent; 2]);

impl Agents {
    pub(crate) fn new() -> Self {
        let build = || {
            let helper = Agent::builder(RandomModel).name(SUB_AGENT).description("Helps.");
            let own = Agent::builder(RandomModel)
                .name("own")
                .instructions_fn(|run| async move { Ok(run.run_id().to_string()) })
                .tools([tool(WRITE), tool(POISON), tool(PAY).needs_approval()])
                .tool(tool(LOOK_UP).read_only().retry_safe())
                .delegate(helper.tools([tool(WRITE), tool(PAY).needs_approval()]).build()?)
                .max_steps(4);
            Ok([own.build()?, Agent::outside(Endpoint).name(OUTSIDE_AGENT).build()?])
        };
        Self(build().unwrap_or_else(|it: runstream_agent::BuildError| unreachable!("{it}")))
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = Agent> {
        self.0.clone().into_iter()
    }

    pub(crate) fn any_name() -> &'static str {
        if one_in(5) { OUTSIDE_AGENT } else { "own" }
    }
}

/// Has a model call or a tool count as under way, until it is dropped.
struct UnderWay(u64);

impl UnderWay {
    fn new(hanging_run: Option<RunId>) -> Self {
        let mut ledger = ledger();
        let number = ledger.number();
        ledger.under_way.insert(number, hanging_run);
        Self(number)
    }

    fn during<S: Stream>(self, stream: S) -> impl Stream<Item = S::Item> {
        stream.inspect(move |_| _ = &self)
    }
}

impl Drop for UnderWay {
    fn drop(&mut self) {
        ledger().under_way.remove(&self.0);
    }
}

fn note_prompt(run: &RunId, messages: &[Message]) {
    for text in messages.iter().map(Message::text).filter(|text| text.len() > 1000) {
        ensure!(
            text.len() == LARGE_BYTES,
            "A model gets a large message whole",
            "{run}: {text:.20}"
        );
    }
    let (marks, commits) = (marks(messages), database().commits);
    note!(Process::current_name(), "prompts for {run} with {marks:?}");
    ledger().prompts.push(Prompt { run: run.clone(), marks, commits });
}

fn new_mark() -> String {
    format!("a{} ", ledger().number())
}

/// Its instructions are the id of its run, or empty in a sub-agent.
struct RandomModel;

impl Model for RandomModel {
    fn name(&self) -> &str {
        "random"
    }

    fn stream(&self, request: ModelRequest<'_>) -> ModelStream {
        let run = request.instructions.split_whitespace().find(|word| word.starts_with("run_"));
        let (run, messages) = (run.map(RunId::from), request.messages);
        run.iter().for_each(|run| note_prompt(run, messages));
        let calls = messages.iter().flat_map(Message::tool_calls).map(|call| &call.call_id);
        let results = messages.iter().flat_map(Message::tool_results).map(|it| &it.call_id);
        ensure!(
            calls.eq(results),
            "The model learns once what became of each call",
            "{messages:?}"
        );

        let reply = Reply::new().wait(up_to(pick(&[0, 20, 200]))).deltas([new_mark()]);
        let reply = if one_in(2) { reply.wait(up_to(30)).deltas(["and more"]) } else { reply };
        let reply = reply.usage(Usage::new(7, 3));
        let is_first_step = messages.last().is_some_and(|message| message.role == Role::User);
        let hanging_run = run.clone().filter(|_| one_in(16) && !cluster().is_calm());
        let reply = match run {
            _ if hanging_run.is_some() => reply.hang(),
            Some(run) if cluster().scenario.has_poison && is_poisoned(&run) => {
                reply.call(POISON, json!({}))
            }
            _ if one_in(24) => reply.fail(ModelError::new(ModelErrorKind::Server, "Overloaded.")),
            _ if !one_in(if is_first_step { 2 } else { 6 }) => reply,
            Some(_) if one_in(8) => reply.call(SUB_AGENT, json!({"task": "Help."})),
            Some(_) => (0..pick(&[1, 1, 2]))
                .fold(reply, |reply, _| reply.call(pick(&[WRITE, LOOK_UP, PAY]), json!({}))),
            None => reply.call(pick(&[WRITE, PAY]), json!({})),
        };
        Box::pin(UnderWay::new(hanging_run).during(reply.play()))
    }
}

/// The first run to be asked about is.
fn is_poisoned(run: &RunId) -> bool {
    ledger().poisoned.get_or_insert_with(|| run.clone()) == run
}

fn tool(name: &'static str) -> FunctionTool {
    dynamic_tool(name, "Acts.", json!({"type": "object"}), move |_, context| async move {
        let _under_way = UnderWay::new(None);
        note_effect(name, context.call_id());
        if name == POISON {
            let nodes = cluster().nodes();
            let own = nodes.iter().filter(|node| node.process.name() == Process::current_name());
            own.for_each(|node| cluster().replace(node, up_to(500)));
            std::future::pending::<()>().await;
        }
        if one_in(4) {
            context.output("working");
        }
        sleep(up_to(pick(&[0, 30, 500]))).await;
        Ok("Done.".to_owned())
    })
}

fn note_effect(tool: &str, call: &CallId) {
    let (node, database) = (Process::current_name(), database());
    note!(node, "starts `{tool}` for {call}");
    let foreign =
        database.stored().filter(|run| run.node.is_none_or(|it| database.name_of(it) != node));
    let foreign_runs = foreign.map(|run| run.id().clone()).collect();
    ledger().effects.push(Effect {
        call: call.clone(),
        node,
        commits: database.commits,
        foreign_runs,
    });
}

/// An outside agent that must get no request twice. Its format is the one that follows branches.
struct Endpoint;

impl Upstream for Endpoint {
    fn format(&self) -> &str {
        "ag-ui"
    }

    fn is_retry_safe(&self) -> bool {
        false
    }

    fn stream(&self, request: UpstreamRequest<'_>) -> UpstreamStream {
        note_prompt(&request.run_id.into(), request.messages);
        let events = [
            UpstreamEvent::Text { block: 0, text: new_mark() },
            UpstreamEvent::Usage(Usage::new(7, 3)),
            UpstreamEvent::Finish(Finish::Stop),
        ];
        let paced = stream::iter(events).then(|event| sleep(up_to(40)).map(|()| Ok(event)));
        Box::pin(UnderWay::new(None).during(paced))
    }
}

pub(crate) struct Backend;

impl Webhook for Backend {
    fn send<'a>(&'a self, _id: &'a str, body: &'a str) -> BoxFuture<'a, Result<(), String>> {
        let promise = "A webhook is stored with its event";
        let body: Value = serde_json::from_str(body).unwrap_or_else(|_| fail(promise, body));
        let run = RunId::from(body["data"]["run_id"].as_str().unwrap_or_default());
        let seq = body["data"]["seq"].as_u64().unwrap_or(u64::MAX);
        let is_stored = database().ever(&run).is_some_and(|run| run.commit_of(seq).is_some());
        ensure!(is_stored, promise, "{body} was sent, and its event is not stored.");
        Box::pin(async move {
            sleep(up_to(20)).await;
            if one_in(5) && !cluster().is_calm() {
                return Err("The back end is down.".into());
            }
            ledger().webhooks.insert((run, seq));
            Ok(())
        })
    }
}
