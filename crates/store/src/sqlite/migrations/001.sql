-- Times are microseconds since the Unix epoch.

CREATE TABLE settings (name TEXT PRIMARY KEY, value BLOB NOT NULL) STRICT, WITHOUT ROWID;

CREATE TABLE sessions (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    owner TEXT NOT NULL,
    id TEXT NOT NULL,
    agent TEXT NOT NULL,
    active INTEGER,                       -- the unfinished run whose turn it is
    turns INTEGER NOT NULL DEFAULT 0,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL UNIQUE,   -- unique, so that it can be a cursor
    title TEXT,
    context TEXT,
    UNIQUE (owner, id)
) STRICT;
CREATE INDEX sessions_by_owner ON sessions (owner, updated_at);
CREATE INDEX sessions_by_agent ON sessions (owner, agent, updated_at);

CREATE TABLE runs (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    owner TEXT NOT NULL,
    agent TEXT NOT NULL,
    session INTEGER,
    turn INTEGER,                         -- set when its turn in the session comes
    interrupts INTEGER NOT NULL,          -- it goes ahead of the session's other queued runs
    status TEXT NOT NULL,
    claimable INTEGER NOT NULL,
    cancelled INTEGER NOT NULL DEFAULT 0,
    token INTEGER NOT NULL DEFAULT 0,
    attempts INTEGER NOT NULL DEFAULT 0,
    log_version INTEGER NOT NULL DEFAULT 0,
    sealed_seq INTEGER NOT NULL DEFAULT 0, -- later events are in the journal
    last_command INTEGER NOT NULL DEFAULT 0,
    created_at INTEGER NOT NULL,
    ended_at INTEGER,
    progress TEXT NOT NULL DEFAULT '{}'
) STRICT;
CREATE INDEX runs_by_owner ON runs (owner);
CREATE INDEX runs_by_agent ON runs (owner, agent);
CREATE INDEX runs_by_status ON runs (owner, status);
CREATE INDEX runs_by_agent_and_status ON runs (owner, agent, status);
CREATE INDEX runs_by_session ON runs (session) WHERE session IS NOT NULL;
CREATE INDEX runs_by_turn ON runs (session, turn) WHERE turn IS NOT NULL;
CREATE INDEX runs_unfinished ON runs (session, interrupts DESC) WHERE ended_at IS NULL;
CREATE INDEX runs_claimable ON runs (cancelled) WHERE claimable;
CREATE INDEX runs_expiring ON runs (ended_at) WHERE session IS NULL AND ended_at IS NOT NULL;

-- The number of unfinished runs of each status, so that nothing has to count them.
CREATE TABLE totals (status TEXT PRIMARY KEY, runs INTEGER NOT NULL) STRICT, WITHOUT ROWID;
INSERT INTO totals VALUES ('queued', 0), ('running', 0), ('paused', 0);
CREATE TRIGGER count_new_run AFTER INSERT ON runs BEGIN
    UPDATE totals SET runs = runs + 1 WHERE status = new.status;
END;
CREATE TRIGGER count_changed_run AFTER UPDATE OF status ON runs WHEN old.status != new.status BEGIN
    UPDATE totals SET runs = runs - 1 WHERE status = old.status;
    UPDATE totals SET runs = runs + 1 WHERE status = new.status;
END;

CREATE TABLE requests (run INTEGER PRIMARY KEY, request TEXT NOT NULL) STRICT;
CREATE TABLE histories (run INTEGER PRIMARY KEY, history TEXT NOT NULL) STRICT;

CREATE TABLE commands (
    run INTEGER NOT NULL,
    number INTEGER NOT NULL,
    steers INTEGER NOT NULL,
    call_id TEXT,
    command TEXT NOT NULL,
    UNIQUE (run, number)
) STRICT;

CREATE TABLE idempotency_keys (
    owner TEXT NOT NULL,
    name TEXT NOT NULL,
    run INTEGER NOT NULL,
    steered INTEGER NOT NULL,
    fingerprint BLOB NOT NULL,
    UNIQUE (owner, name)
) STRICT;
CREATE INDEX idempotency_keys_by_run ON idempotency_keys (run);

-- One row a commit, whatever the number of runs in it. Its position counts the bytes before it.
CREATE TABLE journal (position INTEGER PRIMARY KEY, frames BLOB NOT NULL) STRICT;

-- A run's events that follow after_seq, as one Zstandard frame of `size` bytes of lines.
CREATE TABLE segments (
    run INTEGER NOT NULL,
    after_seq INTEGER NOT NULL,
    last_seq INTEGER NOT NULL,
    size INTEGER NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (run, last_seq)
) STRICT;

CREATE TRIGGER erase_run AFTER DELETE ON runs BEGIN
    DELETE FROM segments WHERE run = old.key;
    DELETE FROM histories WHERE run = old.key;
    DELETE FROM idempotency_keys WHERE run = old.key;
END;
