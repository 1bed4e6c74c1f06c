//! The totals of what runs have used.

use runstream_protocol::api::UsageTotal;
use serde_json::{Value, json};

use super::rig::{OWNER, Rig, append, submission};
use crate::{Append, Spending, Submission, UsageFilter};

pub async fn totals_are_summed_filtered_and_sorted(rig: Rig) {
    let call = |model: &str, day, first_token_ms, input_tokens| Spending {
        model: model.into(),
        timed_calls: 1,
        cost_usd: 1.0,
        ..Spending { day, first_token_ms, input_tokens, ..Spending::default() }
    };
    let failure = Spending { model: "m 3".into(), day: 1, failed_runs: 1, ..Spending::default() };
    for (user, spending) in [
        ("ann", vec![Spending { runs: 1, ..call("m 1", 0, 100, 5) }, call("m 1", 0, 201, 5)]),
        ("bob", vec![Spending { runs: 1, ..call("m 2", 1, 900, 50) }, failure]),
    ] {
        let submitted = Submission { user: Some(user.into()), ..submission(user, None) };
        rig.store.submit(submitted).await.unwrap();
        let lease = rig.take(user).await;
        for (after, spent) in (0..).zip(spending) {
            let (spending, progress) = (vec![spent], Some(Box::default()));
            rig.commit(Append { spending, progress, ..append(&lease, after, after + 1) }).await;
        }
        rig.end(&lease).await;
    }
    let totals = async |query: Value| {
        let filter = UsageFilter::new(serde_json::from_value(query).unwrap()).unwrap();
        let line = |it: UsageTotal| {
            let label = it.user.or(it.model).or(it.day).unwrap_or_default();
            let ms = it.first_token_ms.map_or("-".into(), |ms| format!("{ms:.1}"));
            format!("{label}: {} {} {ms}/{}", it.runs, it.failed_runs, it.timed_calls)
        };
        Vec::from_iter(rig.store.usage(OWNER, filter).await.unwrap().data.into_iter().map(line))
    };
    let (first, second, third) = ("m 1: 1 0 150.5/2", "m 2: 1 0 900.0/1", "m 3: 0 1 -/0");
    for (sort, wanted) in [
        ("runs", [first, second, third]),
        ("failed_runs", [third, first, second]),
        ("first_token_ms", [second, first, third]),
        ("tokens", [second, first, third]),
        ("cost_usd", [first, second, third]),
    ] {
        assert_eq!(totals(json!({"by": "model", "sort": sort})).await, wanted, "{sort}");
    }
    assert_eq!(totals(json!({"by": "day", "model": "m 3"})).await, ["1970-01-02: 0 1 -/0"]);
    rig.store.erase_user(OWNER, "bob").await.unwrap();
    assert_eq!(totals(json!({"by": "user"})).await, [": 1 1 900.0/1", "ann: 1 0 150.5/2"]);
}
