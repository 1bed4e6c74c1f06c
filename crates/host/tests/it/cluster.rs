//! Hosts that share a PostgreSQL database.

use futures_util::future::join_all;
use runstream_testkit::{Postgres, Wire};

use crate::support::*;

async fn host(url: &str, agent: &Agent) -> HostBuilder {
    Host::builder(PostgresStore::connect(url).await.unwrap()).agent(agent.clone())
}

fn actor(effects: &Effects, arguments: Value) -> AgentBuilder {
    let model = Script::from_fn(move |request| match request.messages.len() {
        1 => Reply::new().text("On it\0 🦀").call("act", arguments.clone()),
        _ => Reply::new().text(format!("re {}", request.messages.last().unwrap().text())),
    });
    named(&model).tool(effects.tool("act"))
}

#[tokio::test]
async fn a_host_that_owns_nothing_streams_decides_steers_and_cancels() {
    let Some(cluster) = Postgres::shared() else { return };
    let (url, effects) = (cluster.new_database(), Effects::default());
    let model = Script::from_fn(|request| match request.messages.last().unwrap().text() {
        text if text == "pay" => Reply::new().call("act", json!({"wait": true})),
        text if text.contains('🦀') => Reply::new().text(format!("re {text}")).hang(),
        // The owner may begin this step before it hears of the steering.
        _ => Reply::new().text("Paid."),
    });
    let agent = named(&model).tool(effects.tool("act").needs_approval()).build().unwrap();
    let (front, tenant) = serve(host(&url, &agent).await.max_running(0)).await;
    let (back, owner) = serve(host(&url, &agent).await).await;
    assert_eq!(front.signing_secret(), back.signing_secret());

    let run = say(&tenant, "pay", OnBusy::Queue).await;
    let paused = tenant.wait(&run).await.unwrap();
    tenant.decide(&run, approve(&paused.pending[0])).await.unwrap();
    until(&tenant, &run, "tool_output_delta").await;
    tenant.steer(&run, "a\0b 🦀").await.unwrap();
    effects.gate.cancel();
    until(&tenant, &run, "user_message").await;
    assert_eq!((front.stats().await.running, back.stats().await.running), (0, 1));
    let (read, cancelled) = tokio::join!(log(&tenant, &run), tenant.cancel(&run));
    assert_eq!(owner.wait(&cancelled.unwrap().id).await.unwrap().status, RunStatus::Cancelled);
    assert_eq!(read, log(&owner, &run).await);
    assert!(wire(&read).contains(r"a\u0000b 🦀") && effects.count() == 1);
    tenant.delete_session(&"s".into()).await.unwrap();
    assert_eq!(owner.run(&run).await.unwrap_err(), HostError::UnknownRun(run));
}

#[tokio::test]
async fn a_host_reads_a_large_commit_once_for_all_its_readers() {
    let Some(cluster) = Postgres::shared() else { return };
    let (url, line) = (cluster.new_database(), Wire::to(cluster));
    let agent = plain(&Script::new().reply(Reply::new().hang()));
    let (front, tenant) = serve(host(&line.url(&url), &agent).await.max_running(0)).await;
    let run = start(&tenant, &"Go. ".repeat(5000)).await;
    let owning = async {
        eventually(async || front.stats().await.readers == 200).await;
        serve(host(&url, &agent).await).await
    };
    let reading = join_all((0..200).map(|_| until(&tenant, &run, "step_started")));
    let _owner = tokio::join!(reading, owning);
    // A node also looks for lost notifications now and then.
    let reads = line.statements("SELECT * FROM runstream.follow(");
    assert!((1..=5).contains(&reads), "{reads} reads");
}

#[tokio::test]
async fn a_run_whose_every_kind_of_commit_goes_unanswered_acts_and_ends_once() {
    let Some(cluster) = Postgres::shared() else { return };
    let (url, line, effects) = (cluster.new_database(), Wire::to(cluster), Effects::default());
    let agent = actor(&effects, json!({})).build().unwrap();
    let (_host, tenant) = serve(host(&line.url(&url), &agent).await).await;
    for text in ["run_started", "tool_called", "tool_completed", r#""stop_reason":"answer""#] {
        line.lose_answer_to(text);
    }
    let run = start(&tenant, "Go.").await;
    let events = log(&tenant, &run).await;
    assert_eq!((line.answers_to_lose(), effects.count()), (vec![], 1));
    assert_eq!((count(&events, "tool_completed"), count(&events, "run_resumed")), (1, 0));
    assert_eq!(tenant.run(&run).await.unwrap().status, RunStatus::Completed);
}

#[tokio::test]
async fn a_host_that_was_cut_off_is_not_ready_and_stops_its_tool_once_it_is_back() {
    let Some(cluster) = Postgres::shared() else { return };
    let (url, line, effects) = (cluster.new_database(), Wire::to(cluster), Effects::default());
    let agent = actor(&effects, json!({"wait": true})).build().unwrap();
    let (far, cut_off) = serve(host(&(line.url(&url) + "&lease=2"), &agent).await).await;
    let run = start(&cut_off, "Go.").await;
    until(&cut_off, &run, "tool_output_delta").await;
    let (_near, tenant) = serve(host(&format!("{url}?lease=2"), &agent).await).await;
    line.set_cut(true);
    let events = log(&tenant, &run).await;
    assert!(wire(&events).contains("outcome_unknown") && wire(&events).contains(r"\u0000 🦀"));
    eventually(async || matches!(far.health(), Health::StoreFailing(_))).await;

    line.set_cut(false);
    eventually(async || far.stats().await.running == 0 && far.health() == Health::Ready).await;
    assert_eq!((log(&cut_off, &run).await, effects.count()), (events, 1));
}

#[tokio::test]
async fn a_shutdown_hands_over_without_waiting_for_the_lease() {
    let Some(cluster) = Postgres::shared() else { return };
    let url = format!("{}?lease=3600", cluster.new_database());
    let first = serve(host(&url, &plain(&parrot())).await).await;
    let run = start(&first.1, "hang").await;
    until(&first.1, &run, "text_delta").await;
    let finisher = plain(&Script::from_fn(|_| Reply::new().text("Done.")));
    let (_second, tenant) = serve(host(&url, &finisher).await).await;
    stop(first).await;
    assert!(wire(&log(&tenant, &run).await).contains(r#""reason":"handover""#));
    let direct = url.split('?').next().unwrap();
    assert_eq!(cluster.sql_in(direct, "SELECT count(*) FROM runstream.nodes"), "1");
}
