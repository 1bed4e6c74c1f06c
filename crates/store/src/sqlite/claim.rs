//! Giving runs an owner, and taking them from one that has gone.

use rusqlite::{Connection, Row, named_params, params};

use super::{
    owned::Owned,
    runs::time,
    sql::{Sql, transaction},
    uploads::amount,
    writer::Writer,
};
use crate::{Amount, Claim, Claimed, Lease, Lines, NodeId, Notice, Result, StoreError, Waiting};

/// Commits wait while runs are claimed, so one claim takes only so many.
const RUNS_PER_CLAIM: usize = 128;

const CLAIMABLE: &str = "
    SELECT r.key, r.id, r.token + 1, r.owner, r.agent, s.id, r.sealed_seq, r.attempts, r.created_at,
      coalesce(r.queue, r.agent), r.user_id, r.share
    FROM runs r INDEXED BY runs_claimable LEFT JOIN sessions s ON s.key = r.session
    WHERE r.claimable AND r.cancelled = :cancelled AND r.log_version <= :version
      AND (:cancelled OR coalesce(r.queue, r.agent) IN (SELECT value FROM json_each(:queues)))
      AND (:cancelled OR :chosen IS NULL OR r.id IN (SELECT value FROM json_each(:chosen)))
      AND (:only IS NULL
        OR r.id IN (SELECT value FROM json_each(:only))
        OR r.session IN (SELECT session FROM runs WHERE id IN (SELECT value FROM json_each(:only))))
    ORDER BY r.key LIMIT :limit";

const REQUEUE: &str = "UPDATE runs SET status = 'queued', claimable = 1, token = token + 1";

/// Queues the runs that the last process to hold the file was working on.
pub(super) fn requeue_all(db: &Connection) -> Result<()> {
    let running = "INDEXED BY runs_unfinished WHERE ended_at IS NULL AND status = 'running'";
    db.change(&format!("{REQUEUE} WHERE key IN (SELECT key FROM runs {running})"), []).map(drop)
}

pub(super) fn waiting(db: &Connection, queues: &[String], each: usize) -> Result<Vec<Waiting>> {
    let sql = "SELECT id, owner, share FROM (
            SELECT key, id, owner, share, row_number() OVER (PARTITION BY owner, share ORDER BY key) AS place
            FROM runs INDEXED BY runs_claimable WHERE claimable AND cancelled = 0
                AND coalesce(queue, agent) IN (SELECT value FROM json_each(?))
        ) WHERE place <= ? ORDER BY key";
    db.all(sql, params![serde_json::to_string(queues)?, each as i64], |row| {
        Ok(Waiting { run: row.get::<_, String>(0)?.into(), owner: row.get(1)?, share: row.get(2)? })
    })
}

pub(super) fn queued(
    db: &Connection,
    owner: &str,
    share: Option<&str>,
    most: usize,
) -> Result<Amount> {
    let of_share = if share.is_some() { "share = ?2" } else { "?2 IS NULL" };
    let sql = format!(
        "SELECT (SELECT size FROM requests WHERE run = key) AS size FROM runs INDEXED BY runs_by_share
         WHERE owner = ?1 AND {of_share} AND ended_at IS NULL AND status = 'queued' LIMIT ?3"
    );
    amount(db, &sql, params![owner, share, most.try_into().unwrap_or(i64::MAX)])
}

impl Writer {
    pub(super) fn claim(&mut self, claim: &Claim) -> Result<Vec<Claimed>> {
        let member = self.members.get_mut(&claim.node).ok_or(StoreError::Closed)?;
        let takes_any = claim.only.is_none() && member.capacity > 0;
        member.queues = if takes_any { claim.queues.clone() } else { [].into() };
        self.requeue_orphans()?;
        let earlier = self.taken_by(claim);
        if !earlier.is_empty() {
            return Ok(earlier);
        }
        let db = &self.db;
        let taken = transaction(db, || {
            let mut taken = claimable(db, claim, true, RUNS_PER_CLAIM)?;
            taken.extend(claimable(db, claim, false, claim.room.min(RUNS_PER_CLAIM))?);
            for (key, _) in &taken {
                db.change(
                    "UPDATE runs SET status = 'running', claimable = 0, token = token + 1,
                       attempts = attempts + (attempts < ?), log_version = ? WHERE key = ?",
                    params![claim.attempts_cap, claim.log_version, key],
                )?;
            }
            Ok(taken)
        })?;
        let mut owned = self.owned.write();
        for (key, claimed) in &taken {
            let run = Owned {
                key: *key,
                node: claim.node,
                claim_serial: claim.serial,
                claimed: claimed.clone(),
                sealed_seq: claimed.last_seq,
                last_seq: claimed.last_seq,
                tail: Vec::new(),
                tail_position: 0,
            };
            owned.insert(claimed.lease.run.clone(), run);
        }
        if !taken.is_empty() {
            self.members
                .entry(claim.node)
                .and_modify(|member| member.last_claim = Some(claim.serial));
        }
        Ok(taken.into_iter().map(|(_, claimed)| claimed).collect())
    }

    fn taken_by(&self, claim: &Claim) -> Vec<Claimed> {
        if self
            .members
            .get(&claim.node)
            .is_none_or(|member| member.last_claim != Some(claim.serial))
        {
            return Vec::new();
        }
        let owned = self.owned.read();
        let same = |run: &&Owned| (run.node, run.claim_serial) == (claim.node, claim.serial);
        let mut taken: Vec<_> = owned.values().filter(same).collect();
        taken.sort_by_key(|run| run.key);
        taken.into_iter().map(|run| run.claimed.clone()).collect()
    }

    /// If its runs cannot be queued now, the next claim does it or says why.
    pub(super) fn leave(&mut self, node: NodeId) {
        self.members.remove(&node);
        self.has_orphans = true;
        self.requeue_orphans().ok();
        self.announce(None, Notice::Claimable);
    }

    pub(super) fn requeue_orphans(&mut self) -> Result<()> {
        if !self.has_orphans {
            return Ok(());
        }
        let is_orphan = |run: &Owned| !self.members.contains_key(&run.node);
        transaction(&self.db, || {
            self.owned.read().values().filter(|run| is_orphan(run)).try_for_each(|run| {
                run.seal(&self.db, &Lines::default())?;
                self.db.change(&format!("{REQUEUE} WHERE key = ?"), [run.key]).map(drop)
            })
        })?;
        self.owned.write().retain(|_, run| !is_orphan(run));
        self.has_orphans = false;
        Ok(())
    }
}

fn claimable(
    db: &Connection,
    claim: &Claim,
    cancelled: bool,
    limit: usize,
) -> Result<Vec<(i64, Claimed)>> {
    let params = named_params! {
        ":cancelled": cancelled,
        ":version": claim.log_version,
        ":queues": serde_json::to_string(&claim.queues)?,
        ":only": claim.only.as_ref().map(serde_json::to_string).transpose()?,
        ":chosen": claim.chosen.as_ref().map(serde_json::to_string).transpose()?,
        ":limit": limit as i64,
    };
    db.all(CLAIMABLE, params, |row| Ok((row.get(0)?, claimed(row)?)))
}

fn claimed(row: &Row<'_>) -> rusqlite::Result<Claimed> {
    Ok(Claimed {
        lease: Lease { run: row.get::<_, String>(1)?.into(), token: row.get::<_, i64>(2)? as u64 },
        owner: row.get(3)?,
        user: row.get(10)?,
        share: row.get(11)?,
        agent: row.get(4)?,
        queue: row.get(9)?,
        session: row.get::<_, Option<String>>(5)?.map(Into::into),
        last_seq: row.get::<_, i64>(6)? as u64,
        crashes: row.get(7)?,
        created_at: time(row.get(8)?),
    })
}
