-- Taking in runs and commands, and erasing them.
--
-- Each write is one call of a function, so a node that freezes or is cut off holds no lock. Whoever
-- locks several runs has first locked their sessions, in the order of their keys.

CREATE FUNCTION refuse(_why text, _what text DEFAULT '') RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE USING ERRCODE = 'RS001', MESSAGE = _why, DETAIL = _what;
END $$;

-- Sends a transaction's one notification, whose words notices.rs reads.
CREATE FUNCTION announce(_notices text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF octet_length(_notices) >= 8000 THEN
        INSERT INTO bulletins (id, notices) VALUES (nextval('bulletin_ids'), _notices)
        RETURNING 'b' || id INTO _notices;
    END IF;
    IF _notices <> '' THEN
        PERFORM pg_notify('runstream', _notices);
    END IF;
END $$;

CREATE FUNCTION give_turn(_session bigint, _run bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _turn bigint;
BEGIN
    UPDATE sessions SET active = _run, turns = turns + 1 WHERE key = _session
    RETURNING turns INTO _turn;
    UPDATE runs SET turn = _turn, claimable = true WHERE key = _run;
END $$;

-- Stores a command that has been admitted, and gives the notice for it.
CREATE FUNCTION tell(_run bigint, _kind text, _call text, _command bytea)
RETURNS text LANGUAGE plpgsql AS $$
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

CREATE FUNCTION cancel(_run bigint) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    _is_open boolean;
BEGIN
    SELECT ended_at IS NULL AND NOT cancelled INTO _is_open FROM runs WHERE key = _run
    FOR NO KEY UPDATE;
    RETURN CASE WHEN _is_open THEN tell(_run, 'cancel', NULL, '"cancel"') ELSE '' END;
END $$;

-- Stores commands that were admitted on what the caller saw of the run. It gives no row if that
-- has changed. Only decisions depend on its progress, which is otherwise null.
CREATE FUNCTION command(
    _run bigint, _last_command bigint, _on_last_step boolean, _progress bytea,
    _kinds text[], _calls text[], _commands bytea[]
) RETURNS SETOF run_states LANGUAGE plpgsql AS $$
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

-- Far from the limit nothing is counted. Near it, submissions take turns.
CREATE FUNCTION check_queue(_max bigint, _waits boolean) RETURNS void LANGUAGE plpgsql AS $$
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

-- Makes the session if it is not there and `_agent` is given.
CREATE FUNCTION lock_session(_owner text, _id text, _agent text, _context bytea)
RETURNS sessions LANGUAGE plpgsql AS $$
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

CREATE FUNCTION create_session(_owner text, _id text, _agent text, _context bytea)
RETURNS SETOF session_states LANGUAGE plpgsql AS $$
DECLARE
    _key constant bigint := (lock_session(_owner, _id, _agent, _context)).key;
BEGIN
    RETURN QUERY SELECT * FROM session_states WHERE key = _key;
END $$;

-- An earlier interruption that has not begun is cancelled too, but keeps its turn. Its message so
-- enters the history, as it would have if it had begun a moment sooner.
CREATE FUNCTION interrupt(_session sessions) RETURNS text LANGUAGE plpgsql AS $$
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

CREATE FUNCTION submit(
    _owner text, _id text, _agent text, _session_id text, _makes boolean, _on_busy text,
    _steering bytea, _steers_only text, _request bytea, _history bytea,
    _key text, _fingerprint bytea, _max_queued bigint, _max_steering bigint,
    OUT run run_states, OUT repeated boolean, OUT steered boolean
) LANGUAGE plpgsql AS $$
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

-- Gives the unfinished runs, which it has cancelled. If there are none, the session is gone.
CREATE FUNCTION delete_session(_owner text, _id text) RETURNS SETOF text LANGUAGE plpgsql AS $$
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

-- A session may have been given a run just before it was locked, so that is checked again.
CREATE FUNCTION expire(_seconds float8, _most bigint) RETURNS bigint LANGUAGE plpgsql AS $$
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
