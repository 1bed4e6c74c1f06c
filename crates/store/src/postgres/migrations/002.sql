-- Sessions become trees, large strings get tables of their own, messages a full-text index, and
-- owners users.

UPDATE settings SET format = 2, oldest_format = 2;
ALTER TABLE nodes RENAME agents TO queues;

ALTER TABLE sessions
    DROP active,
    ADD head text COLLATE "C",
    ADD version bigint NOT NULL DEFAULT 0,
    ADD deleted boolean NOT NULL DEFAULT false;
CREATE INDEX sessions_deleted ON sessions (key) WHERE deleted;

ALTER TABLE runs RENAME on_last_step TO refuses_steering;
ALTER TABLE runs
    ADD parent text COLLATE "C",
    ADD queue text COLLATE "C",
    ADD terms text,
    ADD revision bigint NOT NULL DEFAULT 0,
    ADD pending text[];                   -- the ids of its pending calls, or null if there are none

-- A run now has its turn from the moment that it is queued, and continues the one before it.
UPDATE runs SET turn = waiting.turn FROM (
    SELECT r.key,
        s.turns + row_number() OVER (PARTITION BY s.key ORDER BY r.interrupts DESC, r.key) AS turn
    FROM runs r JOIN sessions s ON s.key = r.session
    WHERE r.ended_at IS NULL AND r.turn IS NULL AND r.token = 0 AND NOT r.claimable
) AS waiting WHERE runs.key = waiting.key;
UPDATE runs SET parent = linked.parent FROM (
    SELECT key, lag(id) OVER (PARTITION BY session ORDER BY turn) AS parent
    FROM runs WHERE turn IS NOT NULL
) AS linked WHERE runs.key = linked.key AND linked.parent IS NOT NULL;
UPDATE sessions SET head = latest.id, turns = latest.turn FROM (
    SELECT DISTINCT ON (session) session, id, turn FROM runs WHERE turn IS NOT NULL
    ORDER BY session, turn DESC
) AS latest WHERE sessions.key = latest.session;
-- The JSON is searched as text, because it can hold what the database's own types refuse.
UPDATE runs SET pending = nullif(ARRAY(
    SELECT found[1]
    FROM regexp_matches(encode(progress, 'escape'), '\{"call_id":"([^"]*)","tool":', 'g') AS found
), '{}') WHERE ended_at IS NULL;

DROP INDEX runs_unfinished;
CREATE INDEX runs_unfinished ON runs (session, turn) WHERE ended_at IS NULL;
CREATE INDEX runs_pending ON runs (owner, key) WHERE pending IS NOT NULL;
CREATE INDEX runs_by_time ON runs (owner, created_at);

-- The runs that a fork shares with the session that it was made from.
CREATE TABLE inherited (
    session bigint REFERENCES sessions ON DELETE CASCADE,
    turn bigint,
    run bigint NOT NULL REFERENCES runs,
    PRIMARY KEY (session, turn)
);
CREATE INDEX inherited_by_run ON inherited (run);

-- Sizes are in bytes, blobs included.
ALTER TABLE requests ADD size bigint NOT NULL DEFAULT 0;
UPDATE requests SET size = length(request);
ALTER TABLE commands ADD size bigint NOT NULL DEFAULT 0;
UPDATE commands SET size = length(command);

-- The conversation after a finished run, as one Zstandard frame. It can be made again from the logs.
CREATE TABLE snapshots (
    run bigint PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    data bytea NOT NULL
);

-- A blob's row is locked by whoever gives it a holder or takes one away.
CREATE TABLE blobs (id text COLLATE "C" PRIMARY KEY);
-- Each part is one Zstandard frame.
CREATE TABLE blob_parts (
    blob text COLLATE "C" REFERENCES blobs ON DELETE CASCADE,
    number bigint,
    data bytea NOT NULL,
    PRIMARY KEY (blob, number)
);
-- `holder` is 0 for the run's log, -1 for its request, or the number of one of its commands.
CREATE TABLE blob_holders (
    run bigint REFERENCES runs ON DELETE CASCADE,
    holder bigint,
    blob text COLLATE "C" REFERENCES blobs,
    PRIMARY KEY (run, holder, blob)
);
CREATE INDEX blob_holders_by_blob ON blob_holders (blob);
ALTER TABLE blob_parts ALTER data SET STORAGE EXTERNAL;
ALTER TABLE snapshots ALTER data SET STORAGE EXTERNAL;

-- One row a message. `words` is encoded as a name is, so `%20` stands between them.
CREATE TABLE message_words (
    run bigint NOT NULL REFERENCES runs ON DELETE CASCADE,
    owner text COLLATE "C" NOT NULL,
    words text NOT NULL
) WITH (toast_tuple_target = 8160);
CREATE INDEX message_words_by_run ON message_words (run);
-- Nodes empty the index's pending list in the background. A commit would do so only if it were full.
-- One more word stands for the owner, so that a search passes over other owners' messages.
CREATE INDEX search ON message_words
USING gin (array_to_tsvector(string_to_array(words, '%20') || ('~' || hashtext(owner)::text)))
WITH (gin_pending_list_limit = 32768);
ALTER TABLE message_words ALTER words SET STORAGE EXTERNAL;
-- The words of a title that the session was given. Any other title is the start of a message.
ALTER TABLE sessions ADD title_words text;
CREATE INDEX sessions_renamed ON sessions (owner) WHERE title_words IS NOT NULL;
CREATE TABLE unindexed (run bigint PRIMARY KEY REFERENCES runs ON DELETE CASCADE);
INSERT INTO unindexed SELECT key FROM runs;

-- Names the folder that a node keeps workspaces in.
ALTER TABLE nodes ADD workspaces text;

-- Users. `share` is who a run counts against, among its owner's callers.
ALTER TABLE sessions ADD user_id text COLLATE "C", ADD metadata bytea;
CREATE INDEX sessions_by_user ON sessions (owner, user_id, used) WHERE user_id IS NOT NULL;
ALTER TABLE runs ADD user_id text COLLATE "C", ADD share text COLLATE "C" NOT NULL DEFAULT '';
CREATE INDEX runs_by_user ON runs (owner, user_id, key) WHERE user_id IS NOT NULL;
CREATE INDEX runs_by_share ON runs (owner, share) WHERE ended_at IS NULL;

-- The columns from `runs` on count what has been used since `window_at`.
CREATE TABLE users (
    owner text COLLATE "C",
    user_id text COLLATE "C",
    created_at timestamptz NOT NULL DEFAULT now(),
    version bigint NOT NULL DEFAULT 0,
    window_at timestamptz,
    runs bigint NOT NULL DEFAULT 0,
    tokens bigint NOT NULL DEFAULT 0,
    cost_usd float8 NOT NULL DEFAULT 0,
    is_unpriced boolean NOT NULL DEFAULT false,
    PRIMARY KEY (owner, user_id)
) WITH (fillfactor = 80);

-- `user_id` and `model` are empty where there is none. `day` counts from the Unix epoch. Nodes add to
-- different `slot`s of one total, so that their commits seldom wait for each other.
CREATE TABLE usage (
    owner text COLLATE "C",
    user_id text COLLATE "C",
    day bigint,
    agent text COLLATE "C",
    model text COLLATE "C",
    slot bigint DEFAULT 0,
    runs bigint NOT NULL,
    input_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL,
    cache_read_tokens bigint NOT NULL,
    unpriced_tokens bigint NOT NULL,
    cost_usd float8 NOT NULL,
    failed_runs bigint NOT NULL,
    timed_calls bigint NOT NULL,
    first_token_ms bigint NOT NULL,       -- the sum over the timed calls
    PRIMARY KEY (owner, user_id, day, agent, model, slot)
) WITH (fillfactor = 80);

CREATE TABLE secrets (
    owner text COLLATE "C",
    user_id text COLLATE "C",
    name text COLLATE "C",
    sealed bytea NOT NULL,
    updated_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (owner, user_id, name)
);

-- An upload holds a blob too.
CREATE TABLE uploads (
    id text COLLATE "C" PRIMARY KEY,
    owner text COLLATE "C" NOT NULL,
    user_id text COLLATE "C",
    size bigint NOT NULL,
    blob text COLLATE "C" REFERENCES blobs,
    created_at timestamptz NOT NULL,
    content bytea
);
CREATE INDEX uploads_by_user ON uploads (owner, user_id);
CREATE INDEX uploads_by_blob ON uploads (blob);
CREATE INDEX uploads_by_age ON uploads (created_at);

CREATE TABLE deliveries (
    key bigint PRIMARY KEY GENERATED BY DEFAULT AS IDENTITY,
    run bigint NOT NULL REFERENCES runs ON DELETE CASCADE,
    owner text COLLATE "C" NOT NULL,
    body bytea NOT NULL,
    attempts bigint NOT NULL DEFAULT 0,
    due_at timestamptz NOT NULL DEFAULT now()
) WITH (vacuum_truncate = false);
CREATE INDEX deliveries_due ON deliveries (owner, due_at);
CREATE INDEX deliveries_by_run ON deliveries (run);

DROP TABLE bulletins;
DROP SEQUENCE bulletin_ids;
