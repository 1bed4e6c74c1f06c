//! Tools that change, and tools that the model finds by search.

use std::sync::{Arc, Mutex};

use runstream_agent::{
    Listing, RunContext, Tool, ToolContext, ToolFuture, ToolList, ToolListFuture, ToolSpec, Toolset,
};

use crate::support::*;

struct Echo(ToolSpec);

impl Tool for Echo {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn call(&self, _: Value, _: ToolContext) -> ToolFuture<'_> {
        Box::pin(async { Ok(self.0.definition.name.as_str().into()) })
    }
}

fn list<'a>(tools: impl IntoIterator<Item = (String, &'a str)>) -> ToolList {
    ToolList::new(tools.into_iter().map(|(name, description)| {
        let mut spec = ToolSpec::new(name, description, any_object());
        (spec.listing, spec.retry_safe) = (Listing::Searchable, true);
        Arc::new(Echo(spec)) as _
    }))
}

#[derive(Clone)]
struct Shelf(Arc<Mutex<ToolList>>);

impl Toolset for Shelf {
    fn known(&self) -> ToolList {
        self.0.lock().unwrap().clone()
    }

    fn current<'a>(&'a self, _: &'a RunContext) -> ToolListFuture<'a> {
        Box::pin(async { self.known() })
    }
}

fn hundreds() -> Shelf {
    let filler =
        (0..500).map(|number| (format!("crm__report{number}"), "Makes one of the reports."));
    let wanted = [("crm__sendInvoice", "Mails a bill."), ("crm__erase", "Erases an invoice.")];
    Shelf(Arc::new(Mutex::new(list(filler.chain(wanted.map(|(name, it)| (name.into(), it)))))))
}

/// Searches, calls the tools that bill, and answers, whichever process it is in.
fn billing() -> Script {
    Script::from_fn(|request| match request.messages.len() {
        1 => Reply::new().call("search_tools", json!({"query": "sending invoices"})),
        3 => Reply::new().call("crm__sendInvoice", json!({})).call("crm__erase", json!({})),
        _ => Reply::new().text("Done."),
    })
}

fn offers(model: &Script) -> Vec<String> {
    let names =
        |tools: Vec<ToolDefinition>| tools.into_iter().map(|it| it.name).collect::<Vec<_>>();
    model.requests().into_iter().map(|request| names(request.tools).join(" ")).collect()
}

#[tokio::test]
async fn of_hundreds_of_tools_the_model_is_offered_those_that_it_has_found() {
    let model = billing();
    let agent = Agent::builder(model.clone()).toolset(hundreds()).build().unwrap();
    let played = play(agent.run_stream("Bill them")).await;
    let found = "You can now call these tools:\n- crm__sendInvoice: Mails a bill.\n- crm__erase: Erases an invoice.";
    assert_eq!(played.results(), [found, "crm__sendInvoice", "crm__erase"]);

    let next_turn = [played.response().history.clone(), vec![Message::user("Again")]].concat();
    play(agent.run_stream(next_turn)).await;
    let loaded = "crm__sendInvoice crm__erase search_tools";
    assert_eq!(offers(&model), ["search_tools", loaded, loaded, loaded]);
    assert!(model.requests()[0].tools[0].description.ends_with("crm (502)."));
}

#[tokio::test]
async fn a_crash_at_any_event_changes_neither_the_offer_nor_what_a_hook_forbids() {
    let build = |model: &Script| {
        let builder = Agent::builder(model.clone()).toolset(hundreds());
        let builder = builder.before_model(async |mut step| {
            step.tools.retain(|name| name != "crm__erase");
            Ok(step)
        });
        builder.build().unwrap()
    };
    let model = billing();
    let whole = play(build(&model).run_stream("Bill them")).await;
    assert!(whole.results()[2].starts_with("There is no tool named `crm__erase`"));
    for length in 1..whole.events.len() - 1 {
        let (again, logged) = (billing(), whole.events[..length].to_vec());
        let request = RunRequest::resume(Checkpoint::new(Vec::new(), logged.clone()));
        let resumed = play_after(logged, build(&again).start(request), |_, _| {}).await;
        assert_eq!(resumed.results(), whole.results(), "after {length} events");
        assert!(offers(&model).ends_with(&offers(&again)), "after {length} events");
    }
}

#[tokio::test]
async fn each_step_has_the_tools_that_there_are_then_and_that_the_run_may_use() {
    let named = |names: &[&str]| list(names.iter().map(|name| ((*name).to_owned(), "")));
    for (chosen, expected) in
        [(None, ["a b", "b c"]), (Some(vec!["a".into(), "b".into()]), ["a b", "b"])]
    {
        let shelf = Shelf(Arc::new(Mutex::new(named(&["a", "b"]))));
        let model = Script::new().calls("a", json!({})).says("Done.");
        let agent = Agent::builder(model.clone()).toolset(shelf.clone()).build().unwrap();
        let mut options = RunOptions::default();
        options.tools = chosen;
        let played = play_with(agent.start(RunRequest::new("Go").options(options)), |event, _| {
            if is(event, "step_started") {
                *shelf.0.lock().unwrap() = named(&["b", "c"]);
            }
        });
        assert_eq!(played.await.results(), ["a"]);
        assert_eq!(offers(&model), expected);
    }
}
