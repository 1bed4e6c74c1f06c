//! Group commits. Appends go into a run's tail as they are, and its owner, which remembers them,
//! now and then replaces them with a compressed segment.

use std::collections::BTreeSet;

use foldhash::HashMap;
use parking_lot::Mutex;
use runstream_protocol::RunId;
use serde_json::json;

use super::{
    PostgresStore,
    database::Lane,
    sql::{Params, blob_parts, name, number, params},
};
use crate::{
    Append, Appended, Claimed, Holder, Lease, Lines, Result,
    packing::{SEGMENT_BYTES, extend_tail, pack},
};

/// A larger commit is made in parts, each of which soon ends.
const APPENDS_PER_STATEMENT: usize = 2000;
const BYTES_PER_STATEMENT: usize = 16 << 20;

const APPEND: &str = "SELECT * FROM runstream.append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11,
    $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23, $24, $25, $26, $27, $28, $29, $30,
    $31, $32::jsonb)";

/// Changed only once a commit is answered, so that its repeat is the same statement.
#[derive(Default)]
pub(super) struct Tails(Mutex<HashMap<RunId, Tail>>);

struct Tail {
    key: i64,
    node: i64,
    token: u64,
    last_seq: u64,
    lines: Vec<u8>,
}

/// What of a run's events an append seals.
#[derive(Clone, Copy, PartialEq)]
enum Seal {
    Nothing,
    /// Those before it, so that a reader who keeps up needs no segment.
    Tail,
    All,
}

/// How an append is written.
struct Plan<'a> {
    append: &'a Append,
    /// The run's key, if all that the append does is add to its tail.
    only_adds: Option<i64>,
    seal: Seal,
    /// The last `seq` and the lines of the new segment.
    segment: Option<(u64, Vec<u8>)>,
}

impl Tails {
    pub(super) fn begin(&self, claimed: &Claimed, key: i64, node: i64) {
        let (Lease { run, token }, last_seq) = (claimed.lease.clone(), claimed.last_seq);
        self.0.lock().insert(run, Tail { key, node, token, last_seq, lines: Vec::new() });
    }

    pub(super) fn forget(&self, lease: &Lease) {
        let mut tails = self.0.lock();
        if tails.get(&lease.run).is_some_and(|tail| tail.token == lease.token) {
            tails.remove(&lease.run);
        }
    }

    /// A plan for each append, and the nodes that own their runs.
    fn plan<'a>(&self, appends: &'a [Append]) -> (Vec<Plan<'a>>, BTreeSet<i64>) {
        let (tails, mut nodes) = (self.0.lock(), BTreeSet::new());
        let plan = |append: &'a Append| {
            let tail = tails.get(&append.lease.run).filter(|tail| tail.token == append.lease.token);
            nodes.extend(tail.map(|tail| tail.node));
            match tail.filter(|tail| tail.last_seq == append.lines.after()) {
                Some(tail) => tail.plan(append),
                // It is a repeat or too late, and the database says which.
                None => Plan { append, only_adds: None, seal: Seal::Nothing, segment: None },
            }
        };
        (appends.iter().map(plan).collect(), nodes)
    }

    /// Takes note of what a commit has done to each tail.
    fn remember(&self, plans: &[Plan<'_>], outcomes: &[Appended]) {
        let mut tails = self.0.lock();
        for (plan, outcome) in plans.iter().zip(outcomes) {
            let Append { lease, lines, release, .. } = plan.append;
            let Some(tail) = tails.get_mut(&lease.run).filter(|it| it.token == lease.token) else {
                continue;
            };
            match outcome {
                Appended::Overtaken => {}
                Appended::Committed { .. } if release.is_none() => tail.add(lines, plan.seal),
                Appended::Committed { .. } | Appended::Fenced => drop(tails.remove(&lease.run)),
            }
        }
    }
}

impl Tail {
    /// The lines of a repeated commit are there already.
    fn add(&mut self, lines: &Lines, seal: Seal) {
        if self.last_seq != lines.after() {
            return;
        }
        if seal != Seal::Nothing {
            self.lines = Vec::new();
        }
        if seal != Seal::All {
            extend_tail(&mut self.lines, lines);
        }
        self.last_seq = lines.last();
    }

    fn plan<'a>(&self, append: &'a Append) -> Plan<'a> {
        let lines = &append.lines;
        // Runs that began together must not all fall due in one commit.
        let due = SEGMENT_BYTES / 2 + self.key as usize % 64 * (SEGMENT_BYTES / 64);
        let (seal, segment) = if append.release.is_some() || lines.bytes().len() >= SEGMENT_BYTES {
            (Seal::All, Some((lines.last(), [&self.lines, lines.bytes()].concat())))
        } else if self.lines.len() >= due {
            (Seal::Tail, Some((self.last_seq, self.lines.clone())))
        } else {
            (Seal::Nothing, None)
        };
        let only_adds = seal == Seal::Nothing
            && lines.after() > 0
            && !lines.is_empty()
            && append.blobs.is_empty()
            && append.progress.is_none()
            && append.attempts.is_none()
            && append.consumed.is_empty();
        let segment = segment.filter(|(_, lines)| !lines.is_empty());
        Plan { append, only_adds: only_adds.then_some(self.key), seal, segment }
    }
}

impl PostgresStore {
    pub(super) async fn append_all(&self, mut appends: &[Append]) -> Result<Vec<Appended>> {
        if appends.is_empty() {
            let sql = "UPDATE runstream.settings SET format = format";
            self.db.all_on(Lane::Commits, sql, params![]).await?;
        }
        let mut outcomes = Vec::with_capacity(appends.len());
        while !appends.is_empty() {
            let mut bytes = 0;
            let fits = |append: &&Append| {
                let before = bytes;
                bytes += append.lines.bytes().len();
                bytes += append.blobs.iter().map(|blob| blob.content.len()).sum::<usize>();
                before < BYTES_PER_STATEMENT
            };
            let count = appends.iter().take(APPENDS_PER_STATEMENT).take_while(fits).count();
            outcomes.extend(self.append(&appends[..count]).await?);
            appends = &appends[count..];
        }
        Ok(outcomes)
    }

    async fn append(&self, appends: &[Append]) -> Result<Vec<Appended>> {
        let (plans, nodes) = self.tails.plan(appends);
        let digest = self.digest_key.seal(appends)?;
        let (additions, changes): (Vec<_>, Vec<_>) =
            plans.iter().partition(|plan| plan.only_adds.is_some());
        let mut params = params![Vec::from_iter(nodes), digest];
        params.extend(params![column(&additions, |plan| plan.only_adds)]);
        params.extend(events(&additions));
        params.extend(params![column(&changes, |plan| name(plan.append.lease.run.as_str()))]);
        params.extend(events(&changes));
        params.extend(effects(&changes)?);
        params.extend(contents(&changes)?);

        let answer = self.db.one(Lane::Commits, APPEND, params).await?;
        let fenced = BTreeSet::from_iter(answer.get::<Vec<i64>>("fenced")?);
        let mut changed = answer.get::<Vec<&str>>("outcomes")?.into_iter();
        let outcomes = plans.iter().map(|plan| match plan.only_adds {
            Some(key) if fenced.contains(&key) => Appended::Fenced,
            Some(_) => Appended::Committed { unread: false },
            None => match changed.next() {
                Some("committed") => Appended::Committed { unread: false },
                Some("unread") => Appended::Committed { unread: true },
                Some("overtaken") => Appended::Overtaken,
                _ => Appended::Fenced,
            },
        });
        let outcomes: Vec<_> = outcomes.collect();
        self.tails.remember(&plans, &outcomes);
        Ok(outcomes)
    }
}

fn column<'a, T>(plans: &[&'a Plan<'a>], value: impl Fn(&'a Plan<'a>) -> T) -> Vec<T> {
    plans.iter().map(|plan| value(plan)).collect()
}

fn events(plans: &[&Plan<'_>]) -> Params {
    let for_tail = |plan: &Plan<'_>| {
        let lines = &plan.append.lines;
        (plan.seal != Seal::All && !lines.is_empty()).then(|| lines.clone())
    };
    params![
        column(plans, |plan| number(plan.append.lease.token)),
        column(plans, |plan| number(plan.append.lines.after())),
        column(plans, |plan| number(plan.append.lines.last())),
        column(plans, for_tail),
    ]
}

fn effects(plans: &[&Plan<'_>]) -> Result<Params> {
    let packed =
        column(plans, |plan| plan.segment.as_ref().map(|(_, lines)| pack(lines)).transpose());
    let progress =
        column(plans, |plan| plan.append.progress.as_ref().map(serde_json::to_vec).transpose());
    let title = |plan: &Plan<'_>| Some(plan.append.progress.as_ref()?.title.clone()?.into_bytes());
    let pending = |plan: &Plan<'_>| {
        let requests = plan.append.progress.as_ref()?.pending.iter();
        Some(Vec::from_iter(requests.map(|request| name(request.call_id.as_str()))).join(" "))
    };
    let erased = |plan: &Plan<'_>| {
        let Append { lines, consumed, .. } = plan.append;
        let request = (lines.after() == 0 && !lines.is_empty()).then_some(Holder::Request);
        let holders = consumed.iter().copied().map(Holder::Command).chain(request);
        format!("{{{}}}", Vec::from_iter(holders.map(|it| it.number().to_string())).join(","))
    };
    Ok(params![
        column(plans, |plan| plan.segment.as_ref().map(|(last, _)| number(*last))),
        column(plans, |plan| plan.segment.as_ref().map(|(_, lines)| number(lines.len()))),
        packed.into_iter().collect::<Result<Vec<_>>>()?,
        progress.into_iter().collect::<Result<Vec<_>, _>>()?,
        column(plans, title),
        column(plans, pending),
        column(plans, |plan| plan.append.progress.as_ref().map(|it| it.refuses_steering)),
        column(plans, |plan| plan.append.attempts.map(number)),
        column(plans, |plan| number(plan.append.commands_read)),
        column(plans, erased),
        column(plans, |plan| <&str>::from(plan.append.status())),
    ])
}

/// The blobs, the words, the webhooks and the spending, each beside its run's id.
fn contents(plans: &[&Plan<'_>]) -> Result<Params> {
    let appends = || plans.iter().map(|plan| (plan.append.lease.run.as_str(), plan.append));
    let blobs = appends().flat_map(|(run, it)| it.blobs.iter().map(|blob| (name(run), blob)));
    let words =
        appends().flat_map(|(run, it)| it.words.iter().map(|words| (name(run), name(words))));
    let (runs, words): (Vec<_>, Vec<_>) = words.unzip();
    let mut params = blob_parts(blobs)?;
    let webhooks = appends().flat_map(|(run, it)| {
        it.webhooks.iter().map(|body| (name(run), body.clone().into_bytes()))
    });
    let (webhook_runs, webhooks): (Vec<_>, Vec<_>) = webhooks.unzip();
    let spending = appends().flat_map(|(run, it)| {
        it.spending.iter().map(move |spent| {
            let mut row = json!(spent);
            (row["run"], row["model"]) = (name(run).into(), name(&spent.model).into());
            row
        })
    });
    let spending = Some(Vec::from_iter(spending)).filter(|rows| !rows.is_empty());
    let spending = spending.map(|rows| json!(rows).to_string());
    params.extend(params![runs, words, webhook_runs, webhooks, spending]);
    Ok(params)
}
