//! Telling a back end that a run has ended or needs input.

use futures_util::future::BoxFuture;

use crate::{stores::*, support::*};

on_both_stores!(a_webhook_is_stored_with_its_event_and_sent_until_it_is_taken);

#[derive(Clone, Default)]
struct Backend {
    is_down: bool,
    got: Arc<Mutex<Vec<(String, Value)>>>,
}

impl Webhook for Backend {
    fn send<'a>(&'a self, id: &'a str, body: &'a str) -> BoxFuture<'a, Result<(), String>> {
        self.got.lock().push((id.into(), serde_json::from_str(body).unwrap()));
        Box::pin(async { if self.is_down { Err("It is down.".into()) } else { Ok(()) } })
    }
}

async fn a_webhook_is_stored_with_its_event_and_sent_until_it_is_taken(place: Place) {
    let model = parrot().calls("act", json!({"private": 1}));
    let agent =
        named(&model).tool(Effects::default().tool("act").needs_approval()).build().unwrap();
    let (down, up) = (Backend { is_down: true, ..Backend::default() }, Backend::default());
    let first = serve(place.host(&agent).await.webhook(OWNER, down.clone())).await;
    let run = finish(&first.1, NewRun::new("a", "private").session("s").user("ann")).await;
    finish(&first.0.tenant("other"), NewRun::new("a", "hi")).await;
    eventually(async || down.got.lock().len() == 2).await;
    stop(first).await;

    let (_host, owner) = serve(place.host(&agent).await.webhook(OWNER, up.clone())).await;
    eventually(async || up.got.lock().len() == 1).await;
    owner.decide(&run.id, approve(&run.pending[0])).await.unwrap();
    let events = log(&owner, &run.id).await;
    eventually(async || up.got.lock().len() == 2).await;
    eventually(async || place.number("SELECT count(*) FROM deliveries") == 0).await;

    let got = up.got.lock().clone();
    assert!(down.got.lock().iter().all(|attempt| *attempt == got[0]) && got[0].0 != got[1].0);
    let (asked, last) = (&got[0].1, events.last().unwrap());
    assert_eq!(
        (&asked["type"], &asked["data"]["call_id"]),
        (&json!("run.input_requested"), &json!(run.pending[0].call_id))
    );
    let data = json!({"run_id": run.id, "session_id": "s", "user": "ann", "agent": "a", "stop_reason": "answer", "seq": last.seq});
    assert_eq!(got[1].1, json!({"type": "run.completed", "timestamp": last.time, "data": data}));
    assert!(!asked.to_string().contains("private"));
}
