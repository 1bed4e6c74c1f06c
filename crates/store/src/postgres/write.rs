//! Conditional writes, as the JSON that `functions/write.sql` takes.

use runstream_protocol::RunId;
use serde_json::{Value, json};

use super::{
    PostgresStore, runs,
    sql::{blob_parts, name, number, params},
};
use crate::{
    NewRunRow, Refusal, Removal, Result, RunWrite, SessionWrite, StoreError, UserWrite, Write,
    Written,
};

impl PostgresStore {
    pub(super) async fn write_rows(&self, write: Write) -> Result<Written> {
        let mut json = json!({"runs": Vec::from_iter(write.runs.iter().map(run))});
        if let Some(row) = &write.session {
            json["session"] = session(row);
            if let Some((source, version, path)) = &row.inherits {
                json["source"] = json!([source.0, version]);
                json["inherits"] = path.iter().map(id).collect();
            }
        }
        if let Some(row) = &write.new_run {
            json["new_run"] = new_run(row);
        }
        if let Some(Removal { into, runs, clears_title }) = &write.removal {
            let (into, runs) = (name(into.as_str()), Vec::from_iter(runs.iter().map(id)));
            json["removal"] = json!({"into": into, "runs": runs, "clears_title": clears_title});
        }
        if let Some(UserWrite { id, seen, window, counts_run }) = &write.user {
            let runs = u8::from(*counts_run);
            json["user"] =
                json!({"user_id": name(id), "version": seen, "window_at": window, "runs": runs});
        }
        if let Some(key) = &write.key {
            json["key"] = json!({"name": name(&key.key), "fingerprint": bytea(key.fingerprint)});
        }
        let mut params =
            params![name(&write.owner), write.subject.as_ref().map(id), json.to_string()];
        params
            .extend(blob_parts(write.blobs.iter().map(|(holder, blob)| (holder.number(), blob)))?);
        let sql = "SELECT * FROM runstream.write($1, $2, $3::jsonb, $4, $5, $6, $7)";
        let row = match self.db.first(sql, params).await {
            Err(StoreError::Refused(Refusal::Conflict)) => None,
            row => row?,
        };
        Ok(match (row, write.subject) {
            (None, _) => Written::Conflict,
            (Some(_), None) => Written::Applied(None),
            (Some(row), Some(_)) => Written::Applied(Some(Box::new(runs::describe(&row)?))),
        })
    }
}

fn id(run: &RunId) -> String {
    name(run.as_str())
}

/// The text that PostgreSQL reads as these bytes.
fn bytea(bytes: impl AsRef<[u8]>) -> String {
    format!(r"\x{}", hex::encode(bytes))
}

fn session(row: &SessionWrite) -> Value {
    json!({
        "key": row.seen.map(|(key, _)| key.0),
        "version": row.seen.map(|(_, version)| version),
        "id": name(row.id.as_str()),
        "agent": name(&row.agent),
        "user_id": row.user.as_deref().map(name),
        "metadata": row.metadata.as_ref().map(|metadata| bytea(json!(metadata).to_string())),
        "context": row.context.as_ref().map(|context| bytea(context.to_string())),
        "title": row.title.as_ref().map(bytea),
        "title_words": row.title_words().as_deref().map(name),
        "head": row.head.as_ref().map(id),
        "turns": row.turns,
        "deleted": row.deleted,
        "is_used": row.is_used,
    })
}

fn new_run(row: &NewRunRow) -> Value {
    json!({
        "agent": name(&row.agent),
        "user_id": row.user.as_deref().map(name),
        "share": name(&row.share),
        "queue": name(&row.queue),
        "terms": name(&row.terms),
        "parent": row.parent.as_ref().map(id),
        "turn": row.turn,
        "interrupts": row.interrupts,
        "claimable": row.claimable,
        "request": bytea(&row.request),
        "size": row.request_bytes,
        "history": row.history.as_ref().map(bytea),
        "max_queued": number(row.max_queued).min(i32::MAX.into()),
        "max_queued_bytes": row.max_queued_bytes.map(number),
    })
}

fn run(row: &RunWrite) -> Value {
    let commands = row.commands.iter().map(|(command, json)| {
        json!({
            "number": command.number,
            "steers": command.steers,
            "call_id": command.call_id.as_ref().map(|call| name(call.as_str())),
            "command": bytea(json),
            "size": command.size,
        })
    });
    json!({
        "id": id(&row.id),
        "revision": row.revision,
        "parent": row.parent.as_ref().map(id),
        "turn": row.turn,
        "queue": row.queue.as_deref().map(name),
        "cancelled": row.cancelled,
        "last_command": row.commands.last().map(|(command, _)| command.number),
        "commands": Vec::from_iter(commands),
        "erased": row.erased,
    })
}
