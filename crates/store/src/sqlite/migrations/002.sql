-- Sessions become trees, large strings get tables of their own, messages a full-text index, and
-- owners users.

ALTER TABLE sessions DROP COLUMN active;
ALTER TABLE sessions ADD COLUMN head TEXT;
ALTER TABLE sessions ADD COLUMN version INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN deleted INTEGER NOT NULL DEFAULT 0;
CREATE INDEX sessions_deleted ON sessions (key) WHERE deleted;

ALTER TABLE runs ADD COLUMN parent TEXT;
ALTER TABLE runs ADD COLUMN queue TEXT;
ALTER TABLE runs ADD COLUMN terms TEXT;
ALTER TABLE runs ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN refuses_steering INTEGER NOT NULL DEFAULT 0;
-- The ids of its pending calls as a JSON array, or null if there are none.
ALTER TABLE runs ADD COLUMN pending TEXT;

-- A run now has its turn from the moment that it is queued, and continues the one before it.
UPDATE runs SET turn = waiting.turn FROM (
    SELECT r.key,
        s.turns + row_number() OVER (PARTITION BY s.key ORDER BY r.interrupts DESC, r.key) AS turn
    FROM runs r JOIN sessions s ON s.key = r.session
    WHERE r.ended_at IS NULL AND r.turn IS NULL AND r.token = 0 AND NOT r.claimable
) AS waiting WHERE runs.key = waiting.key;
UPDATE runs SET parent = (
    SELECT id FROM runs earlier WHERE earlier.session = runs.session AND earlier.turn < runs.turn
    ORDER BY earlier.turn DESC LIMIT 1
) WHERE turn IS NOT NULL;
UPDATE sessions SET (head, turns) = (
    SELECT id, turn FROM runs WHERE session = sessions.key AND turn IS NOT NULL
    ORDER BY turn DESC LIMIT 1
) WHERE EXISTS (SELECT 1 FROM runs WHERE session = sessions.key AND turn IS NOT NULL);
UPDATE runs SET
    refuses_steering = coalesce(progress ->> 'on_last_step', 0),
    pending = nullif(
        (SELECT json_group_array(value ->> 'call_id') FROM json_each(progress, '$.pending')), '[]')
WHERE ended_at IS NULL;

DROP INDEX runs_unfinished;
CREATE INDEX runs_unfinished ON runs (session, turn) WHERE ended_at IS NULL;
CREATE INDEX runs_pending ON runs (owner) WHERE pending IS NOT NULL;
CREATE INDEX runs_by_time ON runs (owner, created_at);

-- The runs that a fork shares with the session that it was made from.
CREATE TABLE inherited (
    session INTEGER NOT NULL,
    turn INTEGER NOT NULL,
    run INTEGER NOT NULL,
    PRIMARY KEY (session, turn)
) STRICT, WITHOUT ROWID;
CREATE INDEX inherited_by_run ON inherited (run);

-- Sizes are in bytes, blobs included.
ALTER TABLE requests ADD COLUMN size INTEGER NOT NULL DEFAULT 0;
UPDATE requests SET size = octet_length(request);
CREATE INDEX requests_by_size ON requests (size);
ALTER TABLE commands ADD COLUMN size INTEGER NOT NULL DEFAULT 0;
UPDATE commands SET size = octet_length(command);

-- The conversation after a finished run, as one Zstandard frame. It can be made again from the logs.
CREATE TABLE snapshots (run INTEGER PRIMARY KEY, data BLOB NOT NULL) STRICT;

-- Each part is one Zstandard frame.
CREATE TABLE blob_parts (
    blob TEXT NOT NULL,
    number INTEGER NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (blob, number)
) STRICT;
-- `holder` is 0 for the run's log, -1 for its request, or the number of one of its commands.
CREATE TABLE blob_holders (
    run INTEGER NOT NULL,
    holder INTEGER NOT NULL,
    blob TEXT NOT NULL,
    PRIMARY KEY (run, holder, blob)
) STRICT, WITHOUT ROWID;
CREATE INDEX blob_holders_by_blob ON blob_holders (blob);
-- An upload holds a blob too.
CREATE TABLE uploads (
    id TEXT NOT NULL UNIQUE,
    owner TEXT NOT NULL,
    user_id TEXT,
    size INTEGER NOT NULL,
    blob TEXT,
    created_at INTEGER NOT NULL,
    content TEXT
) STRICT;
CREATE INDEX uploads_by_user ON uploads (owner, user_id, size);
CREATE INDEX uploads_by_blob ON uploads (blob);
CREATE INDEX uploads_by_age ON uploads (created_at);
CREATE TRIGGER release_blob AFTER DELETE ON blob_holders
WHEN NOT EXISTS (SELECT 1 FROM blob_holders WHERE blob = old.blob)
    AND NOT EXISTS (SELECT 1 FROM uploads WHERE blob = old.blob) BEGIN
    DELETE FROM blob_parts WHERE blob = old.blob;
END;
CREATE TRIGGER erase_request AFTER DELETE ON requests BEGIN
    DELETE FROM blob_holders WHERE run = old.run AND holder = -1;
END;
CREATE TRIGGER erase_command AFTER DELETE ON commands BEGIN
    DELETE FROM blob_holders WHERE run = old.run AND holder = old.number;
END;

-- One row a message: its words, compressed. The index needs them to erase the message. It also
-- gets a word that stands for the owner, so that a search passes over other owners' messages.
CREATE TABLE message_words (
    key INTEGER PRIMARY KEY,
    run INTEGER NOT NULL,
    owner TEXT NOT NULL,
    words BLOB NOT NULL
) STRICT;
CREATE INDEX message_words_by_run ON message_words (run);
CREATE VIRTUAL TABLE search USING fts5 (
    words, content = '', tokenize = ascii, detail = none, columnsize = 0
);
INSERT INTO search (search, rank) VALUES ('secure-delete', 1);
CREATE TRIGGER index_words AFTER INSERT ON message_words BEGIN
    INSERT INTO search (rowid, words)
    VALUES (new.key, unpack_words(new.words) || ' §' || hex(new.owner));
END;
CREATE TRIGGER erase_words AFTER DELETE ON message_words BEGIN
    INSERT INTO search (search, rowid, words)
    VALUES ('delete', old.key, unpack_words(old.words) || ' §' || hex(old.owner));
END;
-- The words of a title that the session was given. Any other title is the start of a message.
ALTER TABLE sessions ADD COLUMN title_words TEXT;
CREATE INDEX sessions_renamed ON sessions (owner, title_words) WHERE title_words IS NOT NULL;
CREATE TABLE unindexed (run INTEGER PRIMARY KEY) STRICT;
INSERT INTO unindexed SELECT key FROM runs;

-- Runs whose rows have gone. What is large of them is erased a little at a time.
CREATE TABLE erased (run INTEGER PRIMARY KEY, session INTEGER) STRICT;
DROP TRIGGER erase_run;
CREATE TRIGGER erase_run AFTER DELETE ON runs BEGIN
    UPDATE totals SET runs = runs - 1 WHERE status = old.status;
    DELETE FROM requests WHERE run = old.key;
    DELETE FROM commands WHERE run = old.key;
    DELETE FROM idempotency_keys WHERE run = old.key;
    DELETE FROM unindexed WHERE run = old.key;
    INSERT INTO erased VALUES (old.key, old.session);
END;

-- Users. `share` is who a run counts against, among its owner's callers.
ALTER TABLE sessions ADD COLUMN user_id TEXT;
ALTER TABLE sessions ADD COLUMN metadata TEXT;
CREATE INDEX sessions_by_user ON sessions (owner, user_id, updated_at) WHERE user_id IS NOT NULL;
ALTER TABLE runs ADD COLUMN user_id TEXT;
ALTER TABLE runs ADD COLUMN share TEXT NOT NULL DEFAULT '';
CREATE INDEX runs_by_user ON runs (owner, user_id) WHERE user_id IS NOT NULL;
CREATE INDEX runs_by_share ON runs (owner, share) WHERE ended_at IS NULL;

-- The columns from `runs` on count what has been used since `window_at`.
CREATE TABLE users (
    owner TEXT NOT NULL,
    user_id TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    version INTEGER NOT NULL DEFAULT 0,
    window_at INTEGER,
    runs INTEGER NOT NULL DEFAULT 0,
    tokens INTEGER NOT NULL DEFAULT 0,
    cost_usd REAL NOT NULL DEFAULT 0,
    is_unpriced INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (owner, user_id)
) STRICT, WITHOUT ROWID;

-- `user_id` and `model` are empty where there is none. `day` counts from the Unix epoch.
CREATE TABLE usage (
    owner TEXT NOT NULL,
    user_id TEXT NOT NULL,
    day INTEGER NOT NULL,
    agent TEXT NOT NULL,
    model TEXT NOT NULL,
    runs INTEGER NOT NULL,
    input_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    cache_read_tokens INTEGER NOT NULL,
    unpriced_tokens INTEGER NOT NULL,
    cost_usd REAL NOT NULL,
    failed_runs INTEGER NOT NULL,
    timed_calls INTEGER NOT NULL,
    first_token_ms INTEGER NOT NULL,      -- the sum over the timed calls
    PRIMARY KEY (owner, user_id, day, agent, model)
) STRICT, WITHOUT ROWID;

CREATE TABLE secrets (
    owner TEXT NOT NULL,
    user_id TEXT NOT NULL,
    name TEXT NOT NULL,
    sealed BLOB NOT NULL,
    updated_at INTEGER NOT NULL,
    UNIQUE (owner, user_id, name)
) STRICT;

CREATE TABLE deliveries (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    run INTEGER NOT NULL,
    owner TEXT NOT NULL,
    body TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    due_at INTEGER NOT NULL
) STRICT;
CREATE INDEX deliveries_due ON deliveries (owner, due_at);
CREATE INDEX deliveries_by_run ON deliveries (run);
CREATE TRIGGER erase_deliveries AFTER DELETE ON runs BEGIN
    DELETE FROM deliveries WHERE run = old.key;
END;

-- A long answer is kept once. If this is set, `progress` has none, and the last event has it.
ALTER TABLE runs ADD has_logged_output INTEGER NOT NULL DEFAULT 0;
-- If this is set, `frames` is one Zstandard frame.
ALTER TABLE journal ADD is_packed INTEGER NOT NULL DEFAULT 0;
