use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use proptest::test_runner::{Config, RngSeed};
pub(crate) use runstream_agent::*;
pub(crate) use runstream_protocol::*;
pub(crate) use serde_json::{Value, json};

/// A run's whole log, its earlier parts included, and how it came out.
pub(crate) struct Played {
    pub(crate) events: Vec<Event>,
    pub(crate) outcome: Result<Response, RunError>,
}

pub(crate) async fn play(run: Run) -> Played {
    play_with(run, |_, _| {}).await
}

/// `react` sees each event before the next is pulled.
pub(crate) async fn play_with(run: Run, react: impl FnMut(&Event, &RunHandle)) -> Played {
    play_after(Vec::new(), run, react).await
}

pub(crate) async fn play_after(
    mut events: Vec<Event>,
    mut run: Run,
    mut react: impl FnMut(&Event, &RunHandle),
) -> Played {
    let (handle, mut errors) = (run.handle(), 0);
    while let Some(item) = run.next().await {
        assert_eq!(errors, 0, "nothing follows the error");
        match item {
            Ok(event) => {
                react(&event, &handle);
                events.push(event);
            }
            Err(_) => errors += 1,
        }
    }
    let played = Played { events, outcome: run.finish().await };
    assert_eq!(errors, usize::from(played.outcome.is_err()));
    let response = played.response();
    let check = if response.checkpoint.is_some() { check_log } else { check_finished_log };
    check(&played.events).unwrap_or_else(|fault| panic!("{fault}\n{:#?}", played.outline()));
    assert_eq!(legal_history(response.history.clone()), response.history);
    let wire = serde_json::to_string(&played.events).unwrap();
    assert_eq!(serde_json::from_str::<Vec<Event>>(&wire).unwrap(), played.events);
    played
}

impl Played {
    pub(crate) fn response(&self) -> &Response {
        self.outcome.as_ref().unwrap_or_else(RunError::partial)
    }

    pub(crate) fn error(&self) -> &RunError {
        self.outcome.as_ref().unwrap_err()
    }

    pub(crate) fn ending(&self) -> (Status, StopReason) {
        (self.response().status, self.response().stop_reason.unwrap())
    }

    /// The types of the events that are not provisional, a sub-agent's marked with `>`.
    pub(crate) fn outline(&self) -> String {
        fn name(kind: &EventKind) -> String {
            match kind {
                EventKind::DelegationEvent { event, .. } => format!(">{}", name(&event.kind)),
                other => other.type_name().to_owned(),
            }
        }
        let lasting = self.events.iter().filter(|event| !event.kind.is_provisional());
        lasting.map(|event| name(&event.kind)).collect::<Vec<_>>().join(" ")
    }

    /// The value at a JSON pointer in each event of a type, at any depth.
    pub(crate) fn each(&self, type_name: &str, pointer: &str) -> Value {
        let kinds = self.events.iter().map(|event| event.kind.innermost());
        let wire = kinds.filter(|kind| kind.type_name() == type_name).map(|kind| json!(kind));
        wire.map(|event| event.pointer(pointer).cloned().unwrap_or_default()).collect()
    }

    pub(crate) fn count(&self, type_name: &str) -> usize {
        self.each(type_name, "").as_array().unwrap().len()
    }

    pub(crate) fn joined(&self, type_name: &str, pointer: &str) -> String {
        let texts = self.each(type_name, pointer);
        texts.as_array().unwrap().iter().filter_map(Value::as_str).collect()
    }

    /// What the model is told of each call, in history order.
    pub(crate) fn results(&self) -> Vec<String> {
        let messages = self.response().new_messages.iter();
        messages.flat_map(Message::tool_results).map(|result| result.output.clone()).collect()
    }

    pub(crate) fn wire(&self) -> String {
        serde_json::to_string(&self.events).unwrap()
    }

    /// Continues from the checkpoint as another process would, with a decision for each of the
    /// first pending calls.
    pub(crate) async fn resume(self, agent: &Agent, decisions: Vec<Decision>) -> Played {
        let saved = serde_json::to_string(&self.response().checkpoint).unwrap();
        let mut request = RunRequest::resume(serde_json::from_str(&saved).unwrap());
        for (pending, decision) in self.response().pending.iter().zip(decisions) {
            request = request.decide(pending.call_id.clone(), decision);
        }
        play_after(self.events, agent.start(request), |_, _| {}).await
    }
}

pub(crate) fn is(event: &Event, type_name: &str) -> bool {
    event.kind.innermost().type_name() == type_name
}

pub(crate) fn cancel_on(type_name: &'static str) -> impl FnMut(&Event, &RunHandle) {
    move |event, handle| {
        if is(event, type_name) {
            handle.cancel();
        }
    }
}

/// A record of side effects.
#[derive(Clone, Default)]
pub(crate) struct Effects(Arc<Mutex<Vec<String>>>);

impl Effects {
    pub(crate) fn note(&self, effect: impl Into<String>) {
        self.0.lock().unwrap().push(effect.into());
    }

    pub(crate) fn all(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    /// A tool that notes its `what`, streams it, takes `seconds`, and returns `did WHAT`.
    pub(crate) fn tool(&self, name: &str) -> FunctionTool {
        let effects = self.clone();
        let schema = json!({
            "type": "object",
            "properties": {"what": {"type": "string"}, "seconds": {"type": "integer"}},
            "required": ["what"],
        });
        dynamic_tool(name, "Does something.", schema, move |arguments, context| {
            let what = arguments["what"].as_str().unwrap().to_owned();
            effects.note(&what);
            async move {
                context.output(&what);
                tokio::time::sleep(seconds(arguments["seconds"].as_u64().unwrap_or(0))).await;
                Ok(format!("did {what}"))
            }
        })
    }
}

pub(crate) fn what(what: &str) -> Value {
    json!({"what": what})
}

pub(crate) fn slow(what: &str, seconds: u64) -> Value {
    json!({"what": what, "seconds": seconds})
}

pub(crate) fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub(crate) fn any_object() -> Value {
    json!({"type": "object"})
}

/// A model that gives `first` until it has results, and then `then`. It keeps no count, so a step
/// can be tried again.
pub(crate) fn two_steps(first: Reply, then: &'static str) -> Script {
    Script::from_fn(move |request| match request.messages.iter().any(|m| m.role == Role::Tool) {
        true => Reply::new().text(then).usage(Usage::new(20, 2)),
        false => first.clone().usage(Usage::new(10, 1)),
    })
}

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub(crate) fn block_on<T>(test: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(test)
}
