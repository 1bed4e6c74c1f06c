//! Hard limits on each user.

use futures_util::future::join_all;

use crate::{stores::*, support::*};

on_both_stores!(
    two_hosts_let_a_user_start_just_their_quota_of_runs,
    no_model_call_begins_past_a_quota_of_tokens_or_cost,
    a_window_ends_and_so_do_runs_at_once,
);

fn ann(text: &str) -> NewRun {
    NewRun::new("a", text).user("ann")
}

async fn two_hosts_let_a_user_start_just_their_quota_of_runs(place: Place) {
    let (agent, quota) = (plain(&parrot()), Quota::new().runs(7));
    let hosts = [
        serve(place.host(&agent).await.quota(quota)).await,
        serve(place.host(&agent).await.quota(quota)).await,
    ];
    let send = |n: usize| {
        hosts[n % 2].1.start(ann("hi").session(format!("s{n}")).idempotency_key(n.to_string()))
    };
    let outcomes = join_all((0..20).map(send)).await;
    let refusals: Vec<_> = outcomes.iter().filter_map(|it| it.as_ref().err()).collect();
    assert_eq!(refusals.len(), 13);
    assert!(
        refusals.iter().all(|it| it.code() == "quota_exceeded" && it.retry_after() > Some(LONG))
    );
    assert_eq!(place.number("SELECT count(*) FROM sessions"), 7, "a refused run made its session");
    assert!(send(outcomes.iter().position(Result::is_ok).unwrap()).await.unwrap().repeated);

    let (host, owner) = &hosts[0];
    finish(owner, NewRun::new("a", "hi").user("bob")).await;
    finish(owner, NewRun::new("a", "hi")).await;
    finish(&host.tenant("other"), ann("hi")).await;
}

async fn no_model_call_begins_past_a_quota_of_tokens_or_cost(place: Place) {
    let looping =
        || Script::from_fn(|_| Reply::new().call("act", json!({})).usage(Usage::new(90, 10)));
    for (user, quota, model, calls, why) in [
        ("ann", Quota::new().tokens(250), looping(), 3, "250 tokens"),
        ("bob", Quota::new().cost_usd(0.15), looping().priced(1000.0), 2, "$0.15"),
        ("cy", Quota::new().cost_usd(0.15), looping(), 1, "no known price"),
    ] {
        let agent = named(&model).tool(Effects::default().tool("act")).build().unwrap();
        let served = serve(place.host(&agent).await.quota(quota)).await;
        let request = || NewRun::new("a", "go").user(user);
        let run = ended(&served.1, &served.1.start(request()).await.unwrap().run.id).await;
        let error = served.1.clone().redacted().run(&run.id).await.unwrap().error.unwrap();
        assert!(error.code == "quota_exceeded" && error.message.contains(why), "{error:?}");
        assert_eq!(
            (model.requests().len(), run.summary.usage.total_tokens()),
            (calls, 100 * calls as u64)
        );
        assert!(served.1.start(request()).await.unwrap_err().to_string().contains(why));
        stop(served).await;
    }
}

async fn a_window_ends_and_so_do_runs_at_once(place: Place) {
    let quota = Quota::new().runs(1).per(Duration::from_millis(300));
    let served = serve(place.host(&plain(&parrot())).await.quota(quota)).await;
    for _ in 0..3 {
        eventually(async || served.1.start(ann("hi")).await.is_ok()).await;
    }
    stop(served).await;

    let (_host, owner) =
        serve(place.host(&plain(&parrot())).await.quota(Quota::new().running(1))).await;
    let bob = |text| NewRun::new("a", text).user("bob").session("s");
    let first = owner.start(bob("hang")).await.unwrap().run.id;
    until(&owner, &first, "text_delta").await;
    let refusal = owner.start(bob("queued")).await.unwrap_err();
    assert_eq!((refusal.code(), refusal.retry_after()), ("quota_exceeded", None));
    assert!(owner.start(bob("steering").on_busy(OnBusy::Steer)).await.unwrap().steered);
    finish(&owner, bob("instead").on_busy(OnBusy::Interrupt)).await;
    finish(&owner, bob("next")).await;
}
