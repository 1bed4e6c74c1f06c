//! Taking in runs and commands, and describing runs.

use runstream_protocol::{
    RunId,
    api::{OnBusy, Page, RunInfo, RunQuery},
};

use super::{
    PostgresStore,
    database::Lane,
    logs::unknown,
    sql::{Fields, name, number, params, time},
};
use crate::{
    Admission, Command, IdempotencyKey, Progress, Result, Submission,
    packing::damaged,
    rules::{self, Gate, MAX_STEERING},
};

/// Leaves out the requests for which a decision waits.
fn progress(row: &Fields) -> Result<Progress> {
    let (mut progress, decided) =
        (row.json::<Progress>("progress")?, row.get::<Vec<&str>>("decided")?);
    progress.pending.retain(|request| !decided.contains(&&*name(request.call_id.as_str())));
    Ok(progress)
}

/// Reads a row of `run_states`.
pub(super) fn describe(row: &Fields) -> Result<RunInfo> {
    let status = row.get::<&str>("status")?.parse().map_err(damaged)?;
    let (session, created_at) = (row.name_if_any("session_id")?, row.time("created_at")?);
    let mut run = RunInfo::new(row.name("id")?, row.name("agent")?, session, status, created_at);
    run.last_seq = row.count("last_seq")?;
    run.ended_at = row.get::<Option<_>>("ended_at")?.map(time);
    progress(row)?.describe(&mut run);
    Ok(run)
}

impl PostgresStore {
    pub(super) async fn find_run(&self, owner: &str, run: &RunId) -> Result<Fields> {
        let sql = "SELECT * FROM (SELECT * FROM runstream.run_states WHERE id = $1 OFFSET 0) found
            WHERE owner = $2";
        self.db
            .first(sql, params![name(run.as_str()), name(owner)])
            .await?
            .ok_or_else(|| unknown(run))
    }

    pub(super) async fn list_runs(&self, owner: &str, query: RunQuery) -> Result<Page<RunInfo>> {
        let sql = "SELECT * FROM runstream.run_states
            WHERE owner = $1 AND key < $2 AND ($3 IS NULL OR agent = $3) AND ($4 IS NULL OR status = $4)
                AND ($5 IS NULL
                    OR session = (SELECT key FROM runstream.sessions WHERE owner = $1 AND id = $5))
            ORDER BY key DESC LIMIT $6";
        let size = rules::page_size(query.limit);
        let params = params![
            name(owner),
            rules::position(query.cursor.as_deref())?.unwrap_or(i64::MAX),
            query.agent.as_deref().map(name),
            query.status.map(<&str>::from),
            query.session_id.map(|id| name(id.as_str())),
            number(size + 1),
        ];
        let rows = self.db.all(sql, params).await?;
        let runs = rows.iter().map(|row| Ok((row.get("key")?, describe(row)?)));
        Ok(rules::page(runs.collect::<Result<_>>()?, size))
    }

    pub(super) async fn take_in(&self, submission: Submission) -> Result<Admission> {
        let Submission { steering, steers_only, key, .. } = submission;
        let on_busy = match submission.on_busy {
            OnBusy::Reject => "reject",
            OnBusy::Steer => "steer",
            OnBusy::Interrupt => "interrupt",
            _ => "queue",
        };
        let params = params![
            name(&submission.owner),
            name(submission.id.as_str()),
            name(&submission.agent),
            submission.session.map(|id| name(id.as_str())),
            submission.make_session,
            on_busy,
            steering.map(|message| serde_json::to_vec(&Command::Steer(message))).transpose()?,
            steers_only.map(|id| name(id.as_str())),
            submission.request.into_bytes(),
            submission.history.map(String::into_bytes),
            key.as_ref().map(|key| name(&key.key)),
            key.map(|key| key.fingerprint.to_vec()),
            number(submission.max_queued).min(i32::MAX.into()),
            number(MAX_STEERING),
        ];
        let sql = "SELECT (run).*, repeated, steered
            FROM runstream.submit($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)";
        let row = self.db.one(Lane::Requests, sql, params).await?;
        Ok(Admission {
            run: describe(&row)?,
            repeated: row.get("repeated")?,
            steered: row.get("steered")?,
        })
    }

    /// The commands are judged here, and stored only if the run is still as it was judged.
    pub(super) async fn tell(
        &self,
        owner: &str,
        run: &RunId,
        commands: &[Command],
        key: Option<&IdempotencyKey>,
    ) -> Result<RunInfo> {
        loop {
            let seen = self.find_run(owner, run).await?;
            let (info, progress) = (describe(&seen)?, progress(&seen)?);
            // A repeat that is stored after this look has changed the run since it was seen.
            if let Some(key) = key
                && self.has_used(owner, key).await?
            {
                return Ok(info);
            }
            let (cancelled, steering) = (seen.get("cancelled")?, seen.count("steering")? as usize);
            let mut gate = Gate { status: info.status, cancelled, steering, progress };
            let (mut kinds, mut calls, mut bodies) = (Vec::new(), Vec::new(), Vec::new());
            for command in commands {
                if rules::admit(&mut gate, command)? {
                    let (kind, call) = match command {
                        Command::Cancel => ("cancel", None),
                        Command::Steer(_) => ("steer", None),
                        Command::Decide(one) => ("decide", Some(name(one.call_id.as_str()))),
                    };
                    kinds.push(kind);
                    calls.push(call);
                    bodies.push(serde_json::to_vec(command)?);
                }
            }
            if kinds.is_empty() {
                return Ok(info);
            }
            let params = params![
                seen.get::<i64>("key")?,
                seen.get::<i64>("last_command")?,
                seen.get::<bool>("on_last_step")?,
                kinds.contains(&"decide").then(|| seen.get::<Vec<u8>>("progress")).transpose()?,
                kinds,
                calls,
                bodies,
                name(owner),
                key.map(|key| name(&key.key)),
                key.map(|key| key.fingerprint.to_vec()),
            ];
            let sql = "WITH told AS (SELECT * FROM runstream.command($1, $2, $3, $4, $5, $6, $7)),
                named AS (INSERT INTO runstream.idempotency_keys
                    SELECT $8, $9, key, true, $10 FROM told WHERE $9 IS NOT NULL)
                SELECT * FROM told";
            if let Some(told) = self.db.first(sql, params).await? {
                return describe(&told);
            }
        }
    }

    /// Whether the same request has used the key. One that another has used is refused.
    async fn has_used(&self, owner: &str, key: &IdempotencyKey) -> Result<bool> {
        let sql = "SELECT fingerprint = $3 AS is_same FROM runstream.idempotency_keys
            WHERE owner = $1 AND name = $2";
        let params = params![name(owner), name(&key.key), key.fingerprint.to_vec()];
        match self.db.first(sql, params).await?.map(|row| row.get("is_same")).transpose()? {
            Some(false) => Err(crate::Refusal::KeyReused.into()),
            used => Ok(used.is_some()),
        }
    }
}
