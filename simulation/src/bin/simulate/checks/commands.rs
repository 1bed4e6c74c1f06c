//! What became of each start, steering message and decision.

use runstream_protocol::{Decision, EventKind};

use super::{Facts, Log};
use crate::{
    cluster::Answer,
    ledger::{Decided, Sent},
    messages::is_in_place,
    runner::ensure,
};

const IN_THE_LOG: &str = "A message or a decision that was acknowledged is in the log";
const DECIDED_ONCE: &str = "Only the first decision on a call counts";

pub(super) fn check(facts: &Facts<'_>) {
    let asked = Vec::from_iter(facts.logs.iter().map(|log| (log, requests_in(log))));
    for sent in &facts.ledger.messages {
        let times = |marks: &[String]| marks.iter().filter(|mark| **mark == sent.mark).count();
        let holders = Vec::from_iter(asked.iter().filter(|(_, marks)| times(marks) > 0));
        let in_place = holders.iter().filter(|(log, _)| is_in_place(log.run)).count();
        let is_once = in_place <= 1 && holders.iter().all(|(_, marks)| times(marks) == 1);
        ensure!(is_once, "A message takes effect once", "{} is logged twice.", sent.mark);
        match &sent.answer {
            Answer::Done((run, is_steering)) => {
                let is_logged = holders.iter().any(|(log, _)| log.run.id() == run);
                check_acknowledged(sent, facts.log(run), *is_steering, is_logged);
            }
            Answer::Refused(refusal) => {
                ensure!(
                    holders.is_empty(),
                    "A refusal changes nothing",
                    "{}: {refusal}",
                    sent.mark
                );
            }
            Answer::Unknown => {}
        }
    }
    facts.ledger.decisions.iter().for_each(|decided| check_decision(facts, decided));
}

/// The marks of the requests that the log holds. That of a regenerated run is its context.
fn requests_in(log: &Log<'_>) -> Vec<String> {
    let mut marks = log.said();
    if let Some(EventKind::RunStarted { context: Some(context), input, .. }) =
        log.events.first().map(|event| &event.kind)
    {
        marks.splice(..input.len(), context.as_str().map(String::from));
    }
    marks
}

fn check_acknowledged(sent: &Sent, log: &Log<'_>, is_steering: bool, is_logged: bool) {
    let (mark, id) = (&sent.mark, log.run.id());
    // Text that no guardrail could check is left out, and a run can be erased before its end.
    let is_excused = !log.run.status().is_finished()
        || match is_steering {
            true => sent.withdrawal.is_some() || log.warns("Steering was not answered", ""),
            false => log.kinds().all(|(kind, _)| !matches!(kind, EventKind::StepStarted { .. })),
        };
    ensure!(is_logged || is_excused, IN_THE_LOG, "{mark} is not in {id}.");
    let is_withdrawn = sent.withdrawal == Some(Answer::Done(())) && log.run.status().is_finished();
    let is_kept_back = !is_logged || log.warns("A message was withdrawn too late", "");
    ensure!(
        !is_withdrawn || is_kept_back,
        "A run never sees what was withdrawn",
        "{id} has {mark}."
    );
}

fn check_decision(facts: &Facts<'_>, Decided { run, call, approves, answer }: &Decided) {
    let rivals = || facts.ledger.decisions.iter().filter(|other| other.call == *call);
    let acknowledged = rivals().filter(|other| other.answer.is_done()).count();
    ensure!(acknowledged <= 1, DECIDED_ONCE, "{acknowledged} were acknowledged for {call}.");
    let log = facts.log(run);
    let logged = log.kinds().find_map(|(kind, _)| match kind {
        EventKind::InputReceived { call_id, decision, .. } if call_id == call => {
            Some(matches!(decision, Decision::Approve { .. }))
        }
        _ => None,
    });
    let was_given = |it| rivals().any(|other| other.approves == it && !other.answer.is_refused());
    ensure!(logged.is_none_or(was_given), DECIDED_ONCE, "{call} has one that was refused.");
    if answer.is_done() && log.run.status().is_finished() {
        let is_late = || log.warns("A decision came too late", call.as_str());
        ensure!(
            logged.map_or_else(is_late, |it| it == *approves),
            IN_THE_LOG,
            "That on {call} is not."
        );
    }
}
