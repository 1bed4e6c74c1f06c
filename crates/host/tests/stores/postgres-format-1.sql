SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA runstream;
CREATE FUNCTION runstream.after_end(_run bigint, _session bigint) RETURNS boolean
    LANGUAGE plpgsql
    SET search_path TO 'runstream', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    _active bigint;
    _next bigint;
BEGIN
    DELETE FROM commands WHERE run = _run;
    UPDATE sessions SET used = DEFAULT, updated_at = now() WHERE key = _session
    RETURNING active INTO _active;
    IF _active = _run THEN
        SELECT key INTO _next FROM runs
        WHERE session = _session AND ended_at IS NULL AND token = 0 AND NOT claimable
        ORDER BY interrupts DESC, key LIMIT 1 FOR NO KEY UPDATE;
        PERFORM give_turn(_session, _next);
    END IF;
    RETURN _next IS NOT NULL;
END $$;
CREATE FUNCTION runstream.announce(_notices text) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'runstream', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
BEGIN
    IF octet_length(_notices) >= 8000 THEN
        INSERT INTO bulletins (id, notices) VALUES (nextval('bulletin_ids'), _notices)
        RETURNING 'b' || id INTO _notices;
    END IF;
    IF _notices <> '' THEN
        PERFORM pg_notify('runstream', _notices);
    END IF;
END $$;
CREATE FUNCTION runstream.append(_nodes bigint[], _notices text, _tail_runs bigint[], _tail_tokens bigint[], _tail_afters bigint[], _tail_lasts bigint[], _tail_lines bytea[], _ids text[], _tokens bigint[], _afters bigint[], _lasts bigint[], _lines bytea[], _segment_lasts bigint[], _segment_sizes bigint[], _segments bytea[], _progresses bytea[], _titles bytea[], _on_last_steps boolean[], _attempts bigint[], _commands_read bigint[], _consumed text[], _statuses text[], OUT fenced bigint[], OUT outcomes text[]) RETURNS record
    LANGUAGE plpgsql
    SET search_path TO 'runstream', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    _one record;
    _run record;
    _ends boolean;
    _queues boolean := false;
BEGIN
    PERFORM pg_advisory_xact_lock('nodes'::regclass::int, id::int) FROM unnest(_nodes) id;
    WITH checked AS (
        SELECT a.*, (
            SELECT CASE WHEN s.node IS NOT NULL THEN s.last_seq END FROM run_states s
            WHERE s.key = a.run AND s.token = a.token
        ) AS log_end
        FROM unnest(_tail_runs, _tail_tokens, _tail_afters, _tail_lasts, _tail_lines)
            AS a(run, token, after_seq, last_seq, lines)
    ), added AS (
        INSERT INTO tails SELECT run, last_seq, lines FROM checked WHERE log_end = after_seq
    )
    SELECT coalesce(array_agg(run), '{}') INTO fenced FROM checked
    WHERE log_end IS NULL OR log_end NOT IN (after_seq, last_seq);
    outcomes := '{}';
    IF _ids <> '{}' THEN
        PERFORM FROM sessions WHERE key = ANY (ARRAY(SELECT session FROM runs WHERE id = ANY (_ids)))
        ORDER BY key FOR NO KEY UPDATE;
        PERFORM FROM runs WHERE id = ANY (_ids) ORDER BY id FOR NO KEY UPDATE;
    END IF;
    FOR _one IN
        SELECT * FROM unnest(
            _ids, _tokens, _afters, _lasts, _lines, _segment_lasts, _segment_sizes, _segments,
            _progresses, _titles, _on_last_steps, _attempts, _commands_read, _consumed, _statuses
        ) AS a(
            id, token, after_seq, last_seq, lines, segment_last, segment_size, segment,
            progress, title, on_last_step, attempts, commands_read, consumed, status)
    LOOP
        SELECT key, session, node, token, sealed_seq, last_seq,
            EXISTS (SELECT FROM commands WHERE run = key AND number > _one.commands_read) AS unread
        INTO _run FROM run_states WHERE id = _one.id;
        _ends := _one.status NOT IN ('running', 'queued', 'paused');
        IF _run.token IS DISTINCT FROM _one.token OR _run.node <> ALL (_nodes) AND _run.node IS NOT NULL
            OR _run.last_seq NOT IN (_one.after_seq, _one.last_seq)
        THEN
            outcomes := outcomes || text 'fenced';
        ELSIF _run.node IS NULL THEN
            -- Either this is the repeat of the append that gave the run up, or it is too late.
            outcomes := outcomes || CASE WHEN _one.status <> 'running'
                AND _run.last_seq = _one.last_seq THEN 'committed' ELSE 'fenced' END;
            _queues := true;
        ELSIF _run.unread AND (_ends OR _one.status = 'paused') THEN
            outcomes := outcomes || text 'overtaken';
        ELSE
            outcomes := outcomes || CASE WHEN _run.unread THEN 'unread' ELSE 'committed' END;
            CONTINUE WHEN _run.last_seq <> _one.after_seq;
            IF _one.segment_last > _run.sealed_seq THEN
                INSERT INTO segments (run, after_seq, last_seq, size, data)
                VALUES (_run.key, _run.sealed_seq, _one.segment_last, _one.segment_size, _one.segment);
                DELETE FROM tails WHERE run = _run.key AND last_seq > _run.sealed_seq;
            END IF;
            IF _one.lines IS NOT NULL THEN
                INSERT INTO tails VALUES (_run.key, _one.last_seq, _one.lines);
            END IF;
            IF _one.after_seq = 0 AND _one.last_seq > 0 THEN
                DELETE FROM requests WHERE run = _run.key;
                UPDATE sessions SET title = _one.title
                WHERE key = _run.session AND active = _run.key AND title IS NULL;
            END IF;
            IF _one.consumed <> '{}' THEN
                DELETE FROM commands WHERE run = _run.key AND number = ANY (_one.consumed::bigint[]);
            END IF;
            IF num_nonnulls(_one.segment_last, _one.progress, _one.attempts) > 0 THEN
                UPDATE runs SET
                    sealed_seq = greatest(sealed_seq, _one.segment_last),
                    progress = coalesce(_one.progress, progress),
                    on_last_step = coalesce(_one.on_last_step, on_last_step),
                    attempts = coalesce(_one.attempts, attempts)
                WHERE key = _run.key;
            END IF;
            IF _one.status <> 'running' THEN
                UPDATE runs SET status = _one.status, claimable = (_one.status = 'queued'),
                    node = NULL, lost_by = NULL, attempts = 0,
                    ended_at = CASE WHEN _ends THEN now() END
                WHERE key = _run.key;
                IF _ends THEN
                    _queues := after_end(_run.key, _run.session) OR _queues;
                END IF;
                _queues := _queues OR _one.status = 'queued';
            END IF;
        END IF;
    END LOOP;
    PERFORM announce(_notices || CASE WHEN _queues THEN ' q' ELSE '' END);
END $$;
CREATE FUNCTION runstream.cancel(_run bigint) RETURNS text
    LANGUAGE plpgsql
    SET search_path TO 'runstream', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    _is_open boolean;
BEGIN
    SELECT ended_at IS NULL AND NOT cancelled INTO _is_open FROM runs WHERE key = _run
    FOR NO KEY UPDATE;
    RETURN CASE WHEN _is_open THEN tell(_run, 'cancel', NULL, '"cancel"') ELSE '' END;
END $$;
CREATE FUNCTION runstream.check_queue(_max bigint, _waits boolean) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'runstream', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    _near constant bigint := _max - 1000;
    _room bigint := 0;
BEGIN
    IF (SELECT coalesce(max(key) - min(key), 0) FROM runs WHERE status = 'queued') < _near THEN
        RETURN;
    ELSIF (SELECT count(*) FROM runs WHERE status = 'queued') < _near THEN
        RETURN;
    END IF;
    PERFORM pg_advisory_xact_lock('runs'::regclass::int, 0);
    IF NOT _waits THEN
        SELECT coalesce(sum(capacity), 0) INTO _room FROM nodes WHERE expires_at > now();
    END IF;
    IF (SELECT count(*) FROM runs WHERE status = 'queued') >= _max + greatest(
        0, _room - (SELECT count(*) FROM runs WHERE node IS NOT NULL)
    ) THEN
        PERFORM refuse('queue_full', _max::text);
    END IF;
END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE runstream.commands (
    run bigint NOT NULL,
    number bigint NOT NULL,
    steers boolean NOT NULL,
    call_id text,
    command bytea NOT NULL
)
WITH (vacuum_truncate='false');
CREATE TABLE runstream.runs (
    key bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    owner text NOT NULL COLLATE pg_catalog."C",
    agent text NOT NULL COLLATE pg_catalog."C",
    session bigint,
    turn bigint,
    interrupts boolean NOT NULL,
    status text DEFAULT 'queued'::text NOT NULL COLLATE pg_catalog."C",
    claimable boolean NOT NULL,
    cancelled boolean DEFAULT false NOT NULL,
    node bigint,
    lost_by bigint,
    token bigint DEFAULT 0 NOT NULL,
    claim_serial bigint,
    crashes bigint DEFAULT 0 NOT NULL,
    attempts bigint DEFAULT 0 NOT NULL,
    log_version bigint DEFAULT 0 NOT NULL,
    sealed_seq bigint DEFAULT 0 NOT NULL,
    last_command bigint DEFAULT 0 NOT NULL,
    on_last_step boolean DEFAULT false NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    ended_at timestamp with time zone,
    progress bytea DEFAULT '\x7b7d'::bytea NOT NULL
)
WITH (fillfactor='80', autovacuum_vacuum_scale_factor='0.01', vacuum_truncate='false');
ALTER TABLE ONLY runstream.runs ALTER COLUMN progress SET STORAGE EXTERNAL;
CREATE SEQUENCE runstream.session_uses
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE runstream.sessions (
    key bigint NOT NULL,
    owner text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    agent text NOT NULL COLLATE pg_catalog."C",
    active bigint,
    turns bigint DEFAULT 0 NOT NULL,
    used bigint DEFAULT nextval('runstream.session_uses'::regclass) NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL,
    title bytea,
    context bytea
);
CREATE TABLE runstream.tails (
    run bigint NOT NULL,
    last_seq bigint NOT NULL,
    lines bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000', vacuum_truncate='false', toast_tuple_target='8160');
ALTER TABLE ONLY runstream.tails ALTER COLUMN lines SET STORAGE EXTERNAL;
CREATE VIEW runstream.run_states AS
 SELECT r.key,
    r.id,
    r.owner,
    r.agent,
    r.session,
    r.turn,
    r.interrupts,
    r.status,
    r.claimable,
    r.cancelled,
    r.node,
    r.lost_by,
    r.token,
    r.claim_serial,
    r.crashes,
    r.attempts,
    r.log_version,
    r.sealed_seq,
    r.last_command,
    r.on_last_step,
    r.created_at,
    r.ended_at,
    r.progress,
    ( SELECT sessions.id
           FROM runstream.sessions
          WHERE (sessions.key = r.session)) AS session_id,
    COALESCE(( SELECT max(tails.last_seq) AS max
           FROM runstream.tails
          WHERE ((tails.run = r.key) AND (tails.last_seq > r.sealed_seq))), r.sealed_seq) AS last_seq,
    ARRAY( SELECT commands.call_id
           FROM runstream.commands
          WHERE ((commands.run = r.key) AND (commands.call_id IS NOT NULL))) AS decided,
    ( SELECT count(*) AS count
           FROM runstream.commands
          WHERE ((commands.run = r.key) AND commands.steers)) AS steering
   FROM runstream.runs r;
CREATE FUNCTION runstream.claim(_node bigint, _ticket bigint, _serial bigint, _room bigint, _most bigint, _agents text[], _version bigint, _only text[], _attempts_cap bigint) RETURNS SETOF runstream.run_states
    LANGUAGE plpgsql
    SET search_path TO 'runstream', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    _sessions constant bigint[] := ARRAY(SELECT session FROM runs WHERE id = ANY (_only));
    _capacity bigint;
    _runs bigint[];
BEGIN
    UPDATE nodes SET last_ticket = _ticket,
        agents = CASE WHEN _only IS NULL AND capacity > 0 THEN _agents ELSE '{}' END
    WHERE id = _node AND last_ticket < _ticket AND expires_at > now()
    RETURNING capacity INTO _capacity;
    IF NOT FOUND THEN
        PERFORM refuse('lease_expired');
    END IF;
    IF NOT EXISTS (SELECT FROM runs WHERE node = _node AND claim_serial = _serial) THEN
        _runs := ARRAY(
            SELECT key FROM runs r
            WHERE claimable AND cancelled AND log_version <= _version
                AND (_only IS NULL OR id = ANY (_only) OR session = ANY (_sessions))
                AND (agent = ANY (_agents) AND _capacity > 0
                    OR NOT EXISTS (SELECT FROM nodes n WHERE r.agent = ANY (n.agents)))
            ORDER BY key LIMIT _most FOR NO KEY UPDATE SKIP LOCKED
        ) || ARRAY(
            SELECT key FROM runs
            WHERE claimable AND NOT cancelled AND log_version <= _version
                AND (_only IS NULL OR id = ANY (_only) OR session = ANY (_sessions))
                AND agent = ANY (_agents)
            ORDER BY key LIMIT least(_room, _most) FOR NO KEY UPDATE SKIP LOCKED);
        UPDATE runs SET status = 'running', claimable = false, node = _node, token = token + 1,
            claim_serial = _serial, log_version = _version, crashes = attempts,
            attempts = attempts + (attempts < _attempts_cap)::int
        WHERE key = ANY (_runs);
        IF NOT FOUND THEN
            SET LOCAL synchronous_commit = off;
        END IF;
    END IF;
    RETURN QUERY SELECT * FROM run_states WHERE node = _node AND claim_serial = _serial
        ORDER BY cancelled DESC, key;
END $$;
CREATE FUNCTION runstream.command(_run bigint, _last_command bigint, _on_last_step boolean, _progress bytea, _kinds text[], _calls text[], _commands bytea[]) RETURNS SETOF runstream.run_states
    LANGUAGE plpgsql
    SET search_path TO 'runstream', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    _notices text := '';
    _is_as_seen boolean;
    _one record;
BEGIN
    SELECT ended_at IS NULL AND last_command = _last_command AND on_last_step = _on_last_step
        AND progress = coalesce(_progress, progress)
    INTO _is_as_seen FROM runs WHERE key = _run FOR NO KEY UPDATE;
    IF _is_as_seen THEN
        FOR _one IN SELECT * FROM unnest(_kinds, _calls, _commands) AS c(kind, call_id, command) LOOP
            _notices := tell(_run, _one.kind, _one.call_id, _one.command);
        END LOOP;
        PERFORM announce(_notices);
        RETURN QUERY SELECT * FROM run_states WHERE key = _run;
    END IF;
END $$;
CREATE VIEW runstream.session_states AS
 SELECT s.key,
    s.owner,
    s.id,
    s.agent,
    s.active,
    s.turns,
    s.used,
    s.created_at,
    s.updated_at,
    s.title,
    s.context,
    ( SELECT runs.id
           FROM runstream.runs
          WHERE (runs.key = s.active)) AS active_id
   FROM runstream.sessions s;
CREATE FUNCTION runstream.create_session(_owner text, _id text, _agent text, _context bytea) RETURNS SETOF runstream.session_states
    LANGUAGE plpgsql
    SET search_path TO 'runstream', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    _key constant bigint := (lock_session(_owner, _id, _agent, _context)).key;
BEGIN
    RETURN QUERY SELECT * FROM session_states WHERE key = _key;
END $$;
CREATE FUNCTION runstream.delete_session(_owner text, _id text) RETURNS SETOF text
    LANGUAGE plpgsql
    SET search_path TO 'runstream', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    _key constant bigint := (lock_session(_owner, _id, NULL, NULL)).key;
    _run record;
    _notices text := '';
BEGIN
    FOR _run IN SELECT key, id FROM runs WHERE session = _key AND ended_at IS NULL ORDER BY key LOOP
        _notices := _notices || cancel(_run.key);
        RETURN NEXT _run.id;
    END LOOP;
    IF FOUND THEN
        PERFORM announce(_notices);
    ELSE
        DELETE FROM sessions WHERE key = _key;
    END IF;
END $$;
CREATE FUNCTION runstream.end_stranded(_seconds double precision) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'runstream', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
BEGIN
    PERFORM pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = session_user
        AND state = 'active' AND wait_event_type = 'Client' AND query ~ '\srunstream\.\w+\('
        AND query_start < now() - make_interval(secs => _seconds)
        AND (backend_xid IS NOT NULL OR pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory'));
END $$;
CREATE FUNCTION runstream.evict(_nodes bigint[]) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'runstream', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    _run record;
BEGIN
    PERFORM FROM sessions WHERE key = ANY (ARRAY(SELECT session FROM runs WHERE node = ANY (_nodes)))
    ORDER BY key FOR NO KEY UPDATE;
    FOR _run IN SELECT key, sealed_seq, last_seq FROM run_states WHERE node = ANY (_nodes) LOOP
        WITH tail AS (DELETE FROM tails WHERE run = _run.key RETURNING *)
        INSERT INTO segments
        SELECT _run.key, _run.sealed_seq, _run.last_seq, sum(length(lines)), true,
            string_agg(lines, '' ORDER BY last_seq)
        FROM tail HAVING count(*) > 0;
        UPDATE runs SET status = 'queued', claimable = true, token = token + 1, lost_by = node,
            node = NULL, sealed_seq = _run.last_seq
        WHERE key = _run.key;
    END LOOP;
    DELETE FROM nodes WHERE id = ANY (_nodes);
    PERFORM announce('q');
END $$;
CREATE FUNCTION runstream.evict_expired() RETURNS bigint[]
    LANGUAGE plpgsql
    SET search_path TO 'runstream', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    _nodes bigint[] := ARRAY(
        SELECT id FROM nodes WHERE expires_at < now() FOR UPDATE SKIP LOCKED);
BEGIN
    _nodes := ARRAY(SELECT id FROM unnest(_nodes) id
        WHERE pg_try_advisory_xact_lock('nodes'::regclass::int, id::int));
    PERFORM evict(_nodes) WHERE _nodes <> '{}';
    RETURN _nodes;
END $$;
CREATE FUNCTION runstream.expire(_seconds double precision, _most bigint) RETURNS bigint
    LANGUAGE plpgsql
    SET search_path TO 'runstream', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    _before constant timestamptz := now() - make_interval(secs => _seconds);
    _sessions constant bigint[] := ARRAY(
        SELECT key FROM sessions s WHERE updated_at <= _before
            AND NOT EXISTS (SELECT FROM runs WHERE session = s.key AND ended_at IS NULL)
        ORDER BY updated_at LIMIT _most FOR UPDATE SKIP LOCKED);
    _runs constant bigint[] := ARRAY(
        SELECT key FROM runs WHERE session IS NULL AND ended_at <= _before
        ORDER BY ended_at LIMIT _most FOR UPDATE SKIP LOCKED);
BEGIN
    DELETE FROM sessions s WHERE key = ANY (_sessions)
        AND NOT EXISTS (SELECT FROM runs WHERE session = s.key AND ended_at IS NULL);
    DELETE FROM runs WHERE key = ANY (_runs);
    RETURN cardinality(_sessions) + cardinality(_runs);
END $$;
CREATE FUNCTION runstream.follow(_ids text[], _afters bigint[]) RETURNS TABLE(run_key bigint, sealed bigint, finished boolean, log_end bigint, appended bytea, after_seq bigint, size bigint, plain boolean, data bytea)
    LANGUAGE plpgsql STABLE
    SET search_path TO 'runstream', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
BEGIN
    RETURN QUERY
    SELECT r.key, r.sealed_seq, r.ended_at IS NOT NULL,
        coalesce(t.last_seq, (SELECT last_seq FROM run_states WHERE key = r.key)), t.lines,
        s.after_seq, s.size, s.plain, s.data
    FROM unnest(_ids, _afters) WITH ORDINALITY AS c(id, after_seq, place)
    LEFT JOIN LATERAL (SELECT key, sealed_seq, ended_at FROM runs WHERE id = c.id OFFSET 0) r ON true
    CROSS JOIN LATERAL (
        SELECT max(last_seq) AS last_seq, string_agg(lines, '' ORDER BY last_seq) AS lines
        FROM tails WHERE run = r.key AND last_seq > c.after_seq AND c.after_seq >= r.sealed_seq
    ) t
    LEFT JOIN LATERAL (
        SELECT * FROM segments s
        WHERE c.after_seq < r.sealed_seq AND s.run = r.key AND s.last_seq = r.sealed_seq
            AND s.after_seq <= c.after_seq AND s.size <= 65536
        OFFSET 0
    ) s ON true
    ORDER BY c.place;
END $$;
CREATE FUNCTION runstream.give_turn(_session bigint, _run bigint) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'runstream', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    _turn bigint;
BEGIN
    UPDATE sessions SET active = _run, turns = turns + 1 WHERE key = _session
    RETURNING turns INTO _turn;
    UPDATE runs SET turn = _turn, claimable = true WHERE key = _run;
END $$;
CREATE FUNCTION runstream.interrupt(_session runstream.sessions) RETURNS text
    LANGUAGE plpgsql
    SET search_path TO 'runstream', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    _waiting bigint;
BEGIN
    FOR _waiting IN
        SELECT key FROM runs
        WHERE session = _session.key AND interrupts AND ended_at IS NULL AND turn IS NULL
            AND NOT cancelled
        FOR NO KEY UPDATE
    LOOP
        PERFORM cancel(_waiting);
        UPDATE runs SET claimable = false WHERE key = _waiting;
    END LOOP;
    RETURN cancel(_session.active);
END $$;
CREATE FUNCTION runstream.leave(_node bigint) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'runstream', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
BEGIN
    PERFORM pg_advisory_xact_lock('nodes'::regclass::int, _node::int);
    PERFORM FROM nodes WHERE id = _node FOR UPDATE;
    PERFORM evict(ARRAY[_node]);
END $$;
CREATE FUNCTION runstream.lock_session(_owner text, _id text, _agent text, _context bytea) RETURNS runstream.sessions
    LANGUAGE plpgsql
    SET search_path TO 'runstream', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    _session sessions;
BEGIN
    LOOP
        SELECT * INTO _session FROM sessions WHERE owner = _owner AND id = _id FOR NO KEY UPDATE;
        IF FOUND THEN
            RETURN _session;
        ELSIF _agent IS NULL THEN
            PERFORM refuse('unknown_session', _id);
        END IF;
        INSERT INTO sessions (owner, id, agent, context) VALUES (_owner, _id, _agent, _context)
        ON CONFLICT DO NOTHING;
    END LOOP;
END $$;
CREATE FUNCTION runstream.refuse(_why text, _what text DEFAULT ''::text) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'runstream', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
BEGIN
    RAISE USING ERRCODE = 'RS001', MESSAGE = _why, DETAIL = _what;
END $$;
CREATE FUNCTION runstream.renew(_node bigint, _capacity bigint, _seconds double precision, _ticket bigint, _is_first boolean, OUT joined timestamp with time zone, OUT sees_expired boolean, OUT sees_claimable boolean, OUT commanded text[], OUT command_numbers bigint[]) RETURNS record
    LANGUAGE plpgsql
    SET search_path TO 'runstream', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    _lease constant interval := make_interval(secs => _seconds);
    _judges_from timestamptz;
BEGIN
    SET LOCAL synchronous_commit = off;
    UPDATE nodes SET
        judges_from = CASE WHEN expires_at < clock_timestamp() + _lease / 2
            THEN clock_timestamp() + _lease ELSE judges_from END,
        expires_at = clock_timestamp() + _lease
    WHERE id = _node RETURNING judges_from, joined_at INTO _judges_from, joined;
    IF NOT FOUND THEN
        joined := now();
        _judges_from := CASE WHEN _is_first THEN pg_postmaster_start_time() ELSE now() END + _lease;
        INSERT INTO nodes (id, capacity, expires_at, judges_from, last_ticket)
        VALUES (_node, _capacity, now() + _lease, _judges_from, _ticket);
        -- It is alive, so the runs that it lost did not bring it down.
        UPDATE runs SET lost_by = NULL, attempts = least(attempts, (node IS NOT NULL)::int)
        WHERE key = ANY (ARRAY(
            SELECT key FROM runs WHERE lost_by = _node FOR NO KEY UPDATE SKIP LOCKED));
    END IF;
    sees_expired := _judges_from <= now() AND EXISTS (SELECT FROM nodes WHERE expires_at < now());
    sees_claimable := EXISTS (SELECT FROM runs WHERE claimable);
    SELECT coalesce(array_agg(id), '{}'), coalesce(array_agg(last_command), '{}')
    INTO commanded, command_numbers
    FROM runs WHERE node = _node AND last_command > 0;
    DELETE FROM bulletins WHERE id = ANY (ARRAY(
        SELECT id FROM bulletins WHERE posted_at < now() - interval '30 s' FOR UPDATE SKIP LOCKED));
    -- By this, a node knows that it would hear other notifications too.
    PERFORM pg_notify('runstream', '');
END $$;
CREATE FUNCTION runstream.submit(_owner text, _id text, _agent text, _session_id text, _makes boolean, _on_busy text, _steering bytea, _steers_only text, _request bytea, _history bytea, _key text, _fingerprint bytea, _max_queued bigint, _max_steering bigint, OUT run runstream.run_states, OUT repeated boolean, OUT steered boolean) RETURNS record
    LANGUAGE plpgsql
    SET search_path TO 'runstream', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    _session sessions;
    _active runs;
    _run bigint;
    _same boolean;
    _notices text := '';
BEGIN
    IF _key IS NOT NULL THEN
        PERFORM pg_advisory_xact_lock('idempotency_keys'::regclass::int, hashtext(_owner || _key));
        SELECT k.run, k.steered, k.fingerprint = _fingerprint INTO _run, steered, _same
        FROM idempotency_keys k WHERE k.owner = _owner AND k.name = _key;
        SELECT * INTO run FROM run_states WHERE key = _run;
        repeated := FOUND;
        IF repeated AND NOT _same THEN
            PERFORM refuse('key_reused');
        ELSIF repeated THEN
            RETURN;
        END IF;
    END IF;
    repeated := false;
    steered := false;
    IF _session_id IS NOT NULL THEN
        _session := lock_session(_owner, _session_id, CASE WHEN _makes THEN _agent END, NULL);
        IF _session.agent <> _agent THEN
            PERFORM refuse('session_exists', _session_id);
        END IF;
        UPDATE sessions SET used = DEFAULT, updated_at = now() WHERE key = _session.key;
    END IF;
    IF _session.active IS NOT NULL AND _on_busy <> 'queue' THEN
        SELECT * INTO _active FROM runs WHERE key = _session.active FOR NO KEY UPDATE;
        IF _on_busy = 'reject' THEN
            PERFORM refuse('session_busy', _active.id);
        ELSIF _on_busy = 'interrupt' THEN
            _notices := interrupt(_session);
        ELSE
            steered := _steering IS NOT NULL AND _active.id = coalesce(_steers_only, _active.id)
                AND NOT _active.cancelled AND NOT _active.on_last_step;
        END IF;
    END IF;
    IF steered THEN
        _run := _active.key;
        IF (SELECT steering FROM run_states WHERE key = _run) >= _max_steering THEN
            PERFORM refuse('queue_full', _max_steering::text);
        END IF;
        _notices := tell(_run, 'steer', NULL, _steering);
    ELSE
        PERFORM check_queue(_max_queued, _session.active IS NOT NULL);
        INSERT INTO runs (id, owner, agent, session, interrupts, claimable)
        VALUES (_id, _owner, _agent, _session.key,
            _session.active IS NOT NULL AND _on_busy = 'interrupt', _session.active IS NULL)
        RETURNING key INTO _run;
        INSERT INTO requests VALUES (_run, _request);
        INSERT INTO histories SELECT _run, _history WHERE _history IS NOT NULL;
        IF _session.active IS NULL THEN
            PERFORM give_turn(_session.key, _run) WHERE _session.key IS NOT NULL;
            _notices := ' q';
        END IF;
    END IF;
    INSERT INTO idempotency_keys SELECT _owner, _key, _run, steered, _fingerprint
    WHERE _key IS NOT NULL;
    PERFORM announce(_notices);
    SELECT * INTO run FROM run_states WHERE key = _run;
END $$;
CREATE FUNCTION runstream.tell(_run bigint, _kind text, _call text, _command bytea) RETURNS text
    LANGUAGE plpgsql
    SET search_path TO 'runstream', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    _told record;
BEGIN
    UPDATE runs SET
        last_command = last_command + 1,
        cancelled = cancelled OR _kind = 'cancel',
        claimable = claimable OR status = 'paused' OR (status = 'queued' AND _kind = 'cancel'),
        status = CASE status WHEN 'paused' THEN 'queued' ELSE status END
    WHERE key = _run RETURNING id, last_command, claimable INTO _told;
    INSERT INTO commands VALUES (_run, _told.last_command, _kind = 'steer', _call, _command);
    RETURN CASE WHEN _told.claimable THEN ' q' ELSE ' c' || _told.id END;
END $$;
CREATE SEQUENCE runstream.bulletin_ids
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE UNLOGGED TABLE runstream.bulletins (
    id bigint NOT NULL,
    posted_at timestamp with time zone DEFAULT now() NOT NULL,
    notices text NOT NULL
)
WITH (vacuum_truncate='false');
CREATE TABLE runstream.histories (
    run bigint NOT NULL,
    history bytea NOT NULL
);
CREATE TABLE runstream.idempotency_keys (
    owner text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    run bigint NOT NULL,
    steered boolean NOT NULL,
    fingerprint bytea NOT NULL
);
CREATE SEQUENCE runstream.node_ids
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE runstream.nodes (
    id bigint NOT NULL,
    capacity bigint NOT NULL,
    agents text[] DEFAULT '{}'::text[] NOT NULL,
    joined_at timestamp with time zone DEFAULT now() NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    judges_from timestamp with time zone NOT NULL,
    last_ticket bigint NOT NULL
)
WITH (fillfactor='20');
CREATE TABLE runstream.requests (
    run bigint NOT NULL,
    request bytea NOT NULL
)
WITH (vacuum_truncate='false');
ALTER TABLE runstream.runs ALTER COLUMN key ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME runstream.runs_key_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE runstream.segments (
    run bigint NOT NULL,
    after_seq bigint NOT NULL,
    last_seq bigint NOT NULL,
    size bigint NOT NULL,
    plain boolean DEFAULT false NOT NULL,
    data bytea NOT NULL
)
WITH (toast_tuple_target='8160');
ALTER TABLE ONLY runstream.segments ALTER COLUMN data SET STORAGE EXTERNAL;
ALTER TABLE runstream.sessions ALTER COLUMN key ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME runstream.sessions_key_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE runstream.settings (
    format integer NOT NULL,
    oldest_format integer NOT NULL,
    secret bytea
);
COPY runstream.bulletins (id, posted_at, notices) FROM stdin;
\.
COPY runstream.commands (run, number, steers, call_id, command) FROM stdin;
3	1	t	\N	\\x7b227374656572223a7b22726f6c65223a2275736572222c227061727473223a5b7b2274797065223a2274657874222c2274657874223a22416c736f2074686973227d5d7d7d
\.
COPY runstream.histories (run, history) FROM stdin;
1	\\x5b7b22726f6c65223a2275736572222c227061727473223a5b7b2274797065223a2274657874222c2274657874223a224561726c696572227d5d7d5d
\.
COPY runstream.idempotency_keys (owner, name, run, steered, fingerprint) FROM stdin;
ada	key	1	f	\\xe57210e90c9132f5bc5c43ad1589e14abcd7c4ef85c46e1d991bb173839f565a
\.
COPY runstream.nodes (id, capacity, agents, joined_at, expires_at, judges_from, last_ticket) FROM stdin;
1	10000	{a}	2026-12-29 03:14:21.088638+00	2026-12-29 03:14:23.088638+00	2026-12-29 03:14:22.869385+00	9
\.
COPY runstream.requests (run, request) FROM stdin;
4	\\x7b22696e707574223a5b7b22726f6c65223a2275736572222c227061727473223a5b7b2274797065223a2274657874222c2274657874223a2241667465727761726473227d5d7d5d2c226f7074696f6e73223a7b7d2c22636f6e74657874223a7b2275736572223a377d7d
\.
COPY runstream.runs (key, id, owner, agent, session, turn, interrupts, status, claimable, cancelled, node, lost_by, token, claim_serial, crashes, attempts, log_version, sealed_seq, last_command, on_last_step, created_at, ended_at, progress) FROM stdin;
4	run_01a2bfcaaf9975819243df3ec62854f2	ada	a	1	\N	f	queued	f	f	\N	\N	0	\N	0	0	0	0	0	f	2026-12-29 03:14:21.210052+00	\N	\\x7b7d
1	run_01a2bfcaaf2771a792596f11da6a0c39	ada	a	\N	\N	f	paused	f	f	\N	\N	1	0	0	0	1	10	0	f	2026-12-29 03:14:21.095751+00	\N	\\x7b227469746c65223a22706179222c2270656e64696e67223a5b7b2263616c6c5f6964223a2263616c6c5f6530383465663261363364313433636638333662656366356133633138626564222c22746f6f6c223a22616374222c22617267756d656e7473223a7b2273756d223a357d2c22726561736f6e223a22617070726f76616c222c2272756c65223a22616374227d5d2c2273756d6d617279223a7b227374657073223a312c22746f6f6c5f63616c6c73223a312c227573616765223a7b22696e7075745f746f6b656e73223a31382c226f75747075745f746f6b656e73223a372c2263616368655f726561645f746f6b656e73223a302c2263616368655f77726974655f746f6b656e73223a302c22726561736f6e696e675f746f6b656e73223a302c22636f73745f757364223a6e756c6c2c22657374696d61746564223a747275657d2c226475726174696f6e5f6d73223a31397d2c2273746f705f726561736f6e223a6e756c6c2c226572726f72223a6e756c6c2c226f7574707574223a6e756c6c2c226f6e5f6c6173745f73746570223a66616c73657d
2	run_01a2bfcaaf5373f1a6dda5590ab96528	ada	a	1	1	f	completed	f	f	\N	\N	1	4	0	0	1	9	0	f	2026-12-29 03:14:21.139817+00	2026-12-29 03:14:21.151375+00	\\x7b227469746c65223a2248656c6c6f222c2270656e64696e67223a5b5d2c2273756d6d617279223a7b227374657073223a312c22746f6f6c5f63616c6c73223a302c227573616765223a7b22696e7075745f746f6b656e73223a31332c226f75747075745f746f6b656e73223a352c2263616368655f726561645f746f6b656e73223a302c2263616368655f77726974655f746f6b656e73223a302c22726561736f6e696e675f746f6b656e73223a302c22636f73745f757364223a6e756c6c2c22657374696d61746564223a747275657d2c226475726174696f6e5f6d73223a317d2c2273746f705f726561736f6e223a22616e73776572222c226572726f72223a6e756c6c2c226f7574707574223a225365656e2031206d6573736167657320e29c93222c226f6e5f6c6173745f73746570223a66616c73657d
3	run_01a2bfcaaf5876aab8534e8ab1d6cd4c	ada	a	1	2	f	running	f	f	1	\N	1	6	0	1	1	0	1	f	2026-12-29 03:14:21.144741+00	\N	\\x7b227469746c65223a2268616e67222c2270656e64696e67223a5b5d2c2273756d6d617279223a7b227374657073223a312c22746f6f6c5f63616c6c73223a302c227573616765223a7b22696e7075745f746f6b656e73223a302c226f75747075745f746f6b656e73223a302c2263616368655f726561645f746f6b656e73223a302c2263616368655f77726974655f746f6b656e73223a302c22726561736f6e696e675f746f6b656e73223a302c22636f73745f757364223a6e756c6c7d2c226475726174696f6e5f6d73223a307d2c2273746f705f726561736f6e223a6e756c6c2c226572726f72223a6e756c6c2c226f7574707574223a6e756c6c2c226f6e5f6c6173745f73746570223a66616c73657d
\.
COPY runstream.segments (run, after_seq, last_seq, size, plain, data) FROM stdin;
1	0	10	2066	f	\\x28b52ffd64120795100016df5822406bab0338cbba45acd2ba4a8a5e4e887fb6bd63d8be1611114f6e7185102eaf6b4c50004e0051003de36b47d7aff75b873ed8582ec3d1996da9cd1b1ffae80529a581a41622ad04215094804a020a85a8afafd3fae84ac21055289352a350124a59685a2c54a3ca1a04a5095967daf2a63c4aeb0bcb7f04bd58171dc814cba0eb12ccee4304704b20d076cb2c8ed71e645da9a82400e079c726197fdd2d039db8cd719b15c0f33cd6f9c1d6111e359ec6f3078d5fe8edb0cd2d351e5d2ecfafaf83f20f83f54e5902b7d79aa3a7f13c897567f21febdc6f9de990ea9cb2c54188d6d1d7a1cceb2cfdb4b931aba2187f12eb07cee41f3c987edd4188c0482cd144c3164191301a962012932854358b6020eb9cb2c54118004fc3f11af336f2d4b8bc2991d44ca73cba53062863d4aff3ce859548a2ec94bdce6cabd39af7c8b9f9d6199e4b3364db4d36208cae5c3681293b5af484478cb4ce6f15602f8f358fce2e422070a219192c3bd2ae04e4558c3a17c7b7133bb31d004d5b02be00779ca027a3dc0f70031788ed95c089e06ba08555702dc2e6179f9d2f923678ac7b661de18e33c9786863cdbc29b383660b48625348d6408494ab12760317c4fc5ad3c398a81126abbbf03312c52ba8ed52e4c41721bbd8c4e5176e39837f0c254e17e15863294b7c643c3184e33b22588bdb8e04485cc02af27683f079d3661ed20112e5ca62d3ed1620993a23b62a0c3e750713
2	0	9	1784	f	\\x28b52ffd64f805050f00e61b532e8027690e33300373a1a3ec8d1dff3f6e918ddddbf1906f4dee5636d31830c8aa49b3d636dbad272e900256c408014b00420048006f1dfa6063b9088eceb6a5366f5ce8a31358201280942844520a3280490c9264904890e4eaebb43efa225912cc8122ccb22863094d0d45a12c0dd5a671906842d4595b6fcaa3a47e60f98f1d9b6cf8ea6e1974e236c76d4e0ccf1936e6e5a347a11e0f3647cf439d1f6c1de111e3613c87ce6d802bf456d8e6961a8f2e97e7d5d741f94701f59ef1b5a3ebd53bdb4d26204c57ae4568b4395a7ac22325a9f35b03b0d73c7a84cd5747e0f65ae3e8611cf890d4d1573f6d6eccca2812285890e07528f33a4b421cdeae006db76cb5c236a31c0ccf0386abf36c6d5e171dd8ac37252337819f5e7d45d8ecac075bab9cecc8396d9683b07941aae34c5e6fcac5b353b63adb56a735ef9173f3a9339eab19368ed71e645d19382070a2a1a12b0fa700a0652f889e007cf2fc1886f87967751fb50c3ddb900c0f28d8768e7fefdd4fe6b8c910a705417352cf5f221158179fc9ab7e1b78fa5893021f49f4a13602b783c4027cbbdc46869e8c348e43ccd160c74ac5011c3352068013c674078fda08888f8f410c84ce0244e40119849d57804cd695bd91c13434b23440ca5c5937dd9e00c99419b1556169a77ac7
\.
COPY runstream.sessions (key, owner, id, agent, active, turns, used, created_at, updated_at, title, context) FROM stdin;
1	ada	s	a	3	2	6	2026-12-29 03:14:21.136809+00	2026-12-29 03:14:21.210052+00	\\x48656c6c6f	\\x7b2275736572223a377d
\.
COPY runstream.settings (format, oldest_format, secret) FROM stdin;
1	1	\\xc7396def2c83525a6f4c2bffb9ffa09718940919c46dac72e12558b953a2cf2d
\.
COPY runstream.tails (run, last_seq, lines) FROM stdin;
3	2	\\x7b22736571223a312c2272756e5f6964223a2272756e5f3031613262666361616635383736616162383533346538616231643663643463222c2274696d65223a22323032362d31322d32395430333a31343a32312e3136345a222c2274797065223a2272756e5f73746172746564222c2276657273696f6e223a312c226167656e74223a2261222c22696e707574223a5b7b22726f6c65223a2275736572222c227061727473223a5b7b2274797065223a2274657874222c2274657874223a2268616e67227d5d7d5d2c226f7074696f6e73223a7b7d2c22636f6e74657874223a7b2275736572223a377d2c2273657373696f6e5f6964223a2273227d0a7b22736571223a322c2272756e5f6964223a2272756e5f3031613262666361616635383736616162383533346538616231643663643463222c2274696d65223a22323032362d31322d32395430333a31343a32312e3136345a222c2274797065223a22737465705f73746172746564222c2273746570223a312c226d6f64656c223a22736372697074227d0a
3	5	\\x207b22736571223a332c2272756e5f6964223a2272756e5f3031613262666361616635383736616162383533346538616231643663643463222c2274696d65223a22323032362d31322d32395430333a31343a32312e3136365a222c2274797065223a22746578745f64656c7461222c2274657874223a224c657420227d0a207b22736571223a342c2272756e5f6964223a2272756e5f3031613262666361616635383736616162383533346538616231643663643463222c2274696d65223a22323032362d31322d32395430333a31343a32312e3136365a222c2274797065223a22746578745f64656c7461222c2274657874223a226d6520227d0a207b22736571223a352c2272756e5f6964223a2272756e5f3031613262666361616635383736616162383533346538616231643663643463222c2274696d65223a22323032362d31322d32395430333a31343a32312e3136365a222c2274797065223a22746578745f64656c7461222c2274657874223a22736565227d0a
\.
SELECT pg_catalog.setval('runstream.bulletin_ids', 1, false);
SELECT pg_catalog.setval('runstream.node_ids', 1, true);
SELECT pg_catalog.setval('runstream.runs_key_seq', 4, true);
SELECT pg_catalog.setval('runstream.session_uses', 6, true);
SELECT pg_catalog.setval('runstream.sessions_key_seq', 1, true);
ALTER TABLE ONLY runstream.bulletins
    ADD CONSTRAINT bulletins_pkey PRIMARY KEY (id);
ALTER TABLE ONLY runstream.commands
    ADD CONSTRAINT commands_pkey PRIMARY KEY (run, number);
ALTER TABLE ONLY runstream.histories
    ADD CONSTRAINT histories_pkey PRIMARY KEY (run);
ALTER TABLE ONLY runstream.idempotency_keys
    ADD CONSTRAINT idempotency_keys_pkey PRIMARY KEY (owner, name);
ALTER TABLE ONLY runstream.nodes
    ADD CONSTRAINT nodes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY runstream.requests
    ADD CONSTRAINT requests_pkey PRIMARY KEY (run);
ALTER TABLE ONLY runstream.runs
    ADD CONSTRAINT runs_id_key UNIQUE (id);
ALTER TABLE ONLY runstream.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (key);
ALTER TABLE ONLY runstream.segments
    ADD CONSTRAINT segments_pkey PRIMARY KEY (run, last_seq);
ALTER TABLE ONLY runstream.sessions
    ADD CONSTRAINT sessions_owner_id_key UNIQUE (owner, id);
ALTER TABLE ONLY runstream.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (key);
ALTER TABLE ONLY runstream.tails
    ADD CONSTRAINT tails_pkey PRIMARY KEY (run, last_seq);
CREATE INDEX bulletins_by_age ON runstream.bulletins USING btree (posted_at);
CREATE INDEX idempotency_keys_by_run ON runstream.idempotency_keys USING btree (run);
CREATE INDEX runs_by_agent ON runstream.runs USING btree (owner, agent, key);
CREATE INDEX runs_by_agent_and_status ON runstream.runs USING btree (owner, agent, status, key);
CREATE INDEX runs_by_node ON runstream.runs USING btree (node, claim_serial) WHERE (node IS NOT NULL);
CREATE INDEX runs_by_owner ON runstream.runs USING btree (owner, key);
CREATE INDEX runs_by_session ON runstream.runs USING btree (session, key) WHERE (session IS NOT NULL);
CREATE INDEX runs_by_status ON runstream.runs USING btree (owner, status, key);
CREATE INDEX runs_by_turn ON runstream.runs USING btree (session, turn) WHERE (turn IS NOT NULL);
CREATE INDEX runs_claimable ON runstream.runs USING btree (cancelled, key) WHERE claimable;
CREATE INDEX runs_expiring ON runstream.runs USING btree (ended_at) WHERE ((session IS NULL) AND (ended_at IS NOT NULL));
CREATE INDEX runs_lost ON runstream.runs USING btree (lost_by) WHERE (lost_by IS NOT NULL);
CREATE INDEX runs_queued ON runstream.runs USING btree (key) WHERE (status = 'queued'::text);
CREATE INDEX runs_unfinished ON runstream.runs USING btree (session, interrupts DESC, key) WHERE (ended_at IS NULL);
CREATE INDEX sessions_by_agent ON runstream.sessions USING btree (owner, agent, used) WHERE (used > 0);
CREATE INDEX sessions_by_owner ON runstream.sessions USING btree (owner, used) WHERE (used > 0);
CREATE INDEX sessions_expiring ON runstream.sessions USING btree (updated_at);
ALTER TABLE ONLY runstream.commands
    ADD CONSTRAINT commands_run_fkey FOREIGN KEY (run) REFERENCES runstream.runs(key) ON DELETE CASCADE;
ALTER TABLE ONLY runstream.histories
    ADD CONSTRAINT histories_run_fkey FOREIGN KEY (run) REFERENCES runstream.runs(key) ON DELETE CASCADE;
ALTER TABLE ONLY runstream.idempotency_keys
    ADD CONSTRAINT idempotency_keys_run_fkey FOREIGN KEY (run) REFERENCES runstream.runs(key) ON DELETE CASCADE;
ALTER TABLE ONLY runstream.requests
    ADD CONSTRAINT requests_run_fkey FOREIGN KEY (run) REFERENCES runstream.runs(key) ON DELETE CASCADE;
ALTER TABLE ONLY runstream.runs
    ADD CONSTRAINT runs_session_fkey FOREIGN KEY (session) REFERENCES runstream.sessions(key) ON DELETE CASCADE;
ALTER TABLE ONLY runstream.segments
    ADD CONSTRAINT segments_run_fkey FOREIGN KEY (run) REFERENCES runstream.runs(key) ON DELETE CASCADE;
