//! An agent that does what its last user message says.

use std::{sync::Arc, time::Duration};

use runstream_agent::{
    Agent, FunctionTool, ModelError, ModelErrorKind, Reply, Script, ScriptRequest, dynamic_tool,
};
use runstream_protocol::{Role, Usage};
use serde_json::json;
use tokio::sync::Semaphore;

fn reply(request: &ScriptRequest) -> Reply {
    let last = request.messages.last().unwrap();
    if last.role == Role::Tool {
        return Reply::new().text(format!("got {}", last.tool_results().next().unwrap().output));
    }
    let text = last.text();
    let (verb, rest) = text.split_once(' ').unwrap_or((&text, ""));
    let numbers = || (0..rest.parse().unwrap()).map(|n: u32| format!("{n} é\n"));
    match verb {
        "many" => Reply::new().deltas(numbers()),
        "drip" => numbers()
            .fold(Reply::new(), |reply, text| reply.deltas([text]).wait(Duration::from_millis(2))),
        "flood" => Reply::new().deltas(numbers().map(|text| text.repeat(2_000))),
        "hang" => Reply::new().text("thinking").hang(),
        "fail" => Reply::new().fail(ModelError::new(ModelErrorKind::Auth, "The key is wrong.")),
        "count" => Reply::new().text(request.messages.len().to_string()),
        "history" => {
            let asked = request.messages.iter().filter(|message| message.role == Role::User);
            Reply::new().text(asked.map(|message| message.text()).collect::<Vec<_>>().join(", "))
        }
        "pay" | "work" | "who" | "question" => Reply::new().reasoning("hm").call(verb, json!({})),
        "helper" => Reply::new().call(verb, json!({"task": rest})),
        _ => Reply::new().text(&text),
    }
    .usage(Usage::new(7, 3))
}

/// The tool `work` finishes once for each permit that `gate` is given.
pub(crate) fn agent(gate: Arc<Semaphore>) -> Agent {
    let object = || json!({"type": "object"});
    let pay = || {
        dynamic_tool("pay", "", object(), async |arguments, _| Ok(format!("paid {arguments}")))
            .needs_approval()
    };
    let work = dynamic_tool("work", "", object(), move |_, call| {
        let gate = gate.clone();
        async move {
            call.output("working");
            gate.acquire().await.unwrap().forget();
            Ok("worked")
        }
    });
    let who =
        || dynamic_tool("who", "", object(), async |_, call| Ok(json!(call.context()).to_string()));
    let model = || Script::from_fn(reply).named("lab:script");
    let helper = Agent::builder(model()).name("helper").description("Helps.").tools([pay(), who()]);
    Agent::builder(model())
        .name("default")
        .tools([pay(), work, who(), FunctionTool::client("question", "", object()).as_question()])
        .delegate(helper.build().unwrap())
        .build()
        .unwrap()
}
