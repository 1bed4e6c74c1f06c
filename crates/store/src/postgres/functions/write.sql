-- Conditional writes. write.rs gives the form of their JSON, whose fields are named as columns are.

-- Far from the limit nothing is counted. Near it, submissions take turns.
CREATE FUNCTION check_queue(_max bigint, _max_bytes bigint, _waits boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _near constant bigint := _max - 1000;
    _room bigint := 0;
BEGIN
    IF _max_bytes IS NOT NULL THEN
        PERFORM refuse('queue_too_large', _max_bytes::text)
        WHERE (SELECT sum(size) FROM requests) > _max_bytes;
    END IF;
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

-- Locks what the write depends on, and says whether that is as it was read.
CREATE FUNCTION is_as_seen(_owner text, _write jsonb) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    _key constant text := _write #>> '{key,name}';
    _session constant sessions := jsonb_populate_record(NULL::sessions, _write -> 'session');
    _run runs;
BEGIN
    IF _key IS NOT NULL THEN
        PERFORM pg_advisory_xact_lock('idempotency_keys'::regclass::int, hashtext(_owner || _key));
        IF EXISTS (SELECT FROM idempotency_keys WHERE owner = _owner AND name = _key) THEN
            RETURN false;
        END IF;
    END IF;
    IF _write ? 'source' THEN
        PERFORM FROM sessions WHERE key = (_write #> '{source,0}')::bigint
            AND version = (_write #> '{source,1}')::bigint FOR SHARE;
        RETURN FOUND;
    END IF;
    IF _session.key IS NOT NULL THEN
        PERFORM FROM sessions WHERE key = _session.key AND version = _session.version
        FOR NO KEY UPDATE;
        IF NOT FOUND THEN
            RETURN false;
        END IF;
    END IF;
    FOR _run IN SELECT * FROM jsonb_populate_recordset(NULL::runs, _write -> 'runs') LOOP
        PERFORM FROM runs WHERE id = _run.id AND revision = _run.revision FOR NO KEY UPDATE;
        IF NOT FOUND THEN
            RETURN false;
        END IF;
    END LOOP;
    RETURN true;
END $$;

-- Gives the session's key, or null if it was to be made and is there.
CREATE FUNCTION put_session(_owner text, _write jsonb) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    _row sessions := jsonb_populate_record(NULL::sessions, _write -> 'session');
    _is_used constant boolean := _write #> '{session,is_used}';
BEGIN
    IF _row.key IS NOT NULL THEN
        UPDATE sessions SET title = coalesce(_row.title, title), head = _row.head,
            title_words = coalesce(_row.title_words, title_words),
            metadata = coalesce(_row.metadata, metadata), turns = _row.turns, deleted = _row.deleted, version = version + 1,
            used = CASE WHEN _is_used THEN nextval('session_uses') ELSE used END,
            updated_at = CASE WHEN _is_used THEN now() ELSE updated_at END
        WHERE key = _row.key;
    ELSE
        INSERT INTO sessions (owner, id, agent, context, title, head, turns, user_id, metadata,
            title_words)
        VALUES (_owner, _row.id, _row.agent, _row.context, _row.title, _row.head, _row.turns,
            _row.user_id, _row.metadata, _row.title_words)
        ON CONFLICT DO NOTHING RETURNING key INTO _row.key;
        INSERT INTO inherited
        SELECT _row.key, path.turn, (SELECT key FROM runs WHERE id = path.id)
        FROM jsonb_array_elements_text(_write -> 'inherits') WITH ORDINALITY AS path(id, turn)
        WHERE _row.key IS NOT NULL;
    END IF;
    RETURN _row.key;
END $$;

-- Gives the notice for it.
CREATE FUNCTION update_run(_change jsonb) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    _row runs := jsonb_populate_record(NULL::runs, _change);
    _wakes constant boolean := _row.last_command IS NOT NULL;
BEGIN
    UPDATE runs SET parent = _row.parent, turn = _row.turn, queue = _row.queue,
        cancelled = _row.cancelled, revision = revision + 1,
        last_command = coalesce(_row.last_command, last_command),
        claimable = claimable OR (_wakes AND status = 'paused')
            OR (_row.turn IS NULL AND status = 'queued'),
        status = CASE WHEN _wakes AND status = 'paused' THEN 'queued' ELSE status END
    WHERE id = _row.id RETURNING key, claimable INTO _row.key, _row.claimable;
    INSERT INTO commands SELECT _row.key, number, steers, call_id, command, size
    FROM jsonb_populate_recordset(NULL::commands, _change -> 'commands');
    PERFORM erase_input(_row.key, ARRAY[erased::bigint])
    FROM jsonb_array_elements(_change -> 'erased') AS erased;
    RETURN CASE WHEN _row.claimable THEN ' q' ELSE ' c' || _row.id END;
END $$;

-- Gives the notice for it.
CREATE FUNCTION insert_run(_owner text, _id text, _session bigint, _new jsonb)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    _row runs := jsonb_populate_record(NULL::runs, _new);
BEGIN
    PERFORM check_queue(
        (_new ->> 'max_queued')::bigint, (_new ->> 'max_queued_bytes')::bigint, NOT _row.claimable);
    INSERT INTO runs (id, owner, session, agent, queue, terms, parent, turn, interrupts, claimable,
        user_id, share)
    VALUES (_id, _owner, _session, _row.agent, _row.queue, _row.terms, _row.parent, _row.turn,
        _row.interrupts, _row.claimable, _row.user_id, _row.share)
    RETURNING key INTO _row.key;
    INSERT INTO requests VALUES (_row.key, (_new ->> 'request')::bytea, (_new ->> 'size')::bigint);
    INSERT INTO histories SELECT _row.key, (_new ->> 'history')::bytea
    WHERE _new ->> 'history' IS NOT NULL;
    RETURN CASE WHEN _row.claimable THEN ' q' ELSE '' END;
END $$;

CREATE FUNCTION remove_runs(_owner text, _from bigint, _removal jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _runs constant bigint[] := ARRAY(
        SELECT (SELECT key FROM runs WHERE id = listed)
        FROM jsonb_array_elements_text(_removal -> 'runs') AS listed);
    _into bigint;
BEGIN
    INSERT INTO sessions (owner, id, agent, deleted) VALUES (_owner, _removal ->> 'into', '', true)
    RETURNING key INTO _into;
    UPDATE runs SET session = _into WHERE key = ANY (_runs) AND session IS NOT DISTINCT FROM _from;
    DELETE FROM inherited WHERE session = _from AND run = ANY (_runs);
    UPDATE sessions SET title = NULL, title_words = NULL
    WHERE key = _from AND (_removal -> 'clears_title')::boolean;
END $$;

-- Gives no row if the write conflicts. Otherwise it gives its subject, or a row of nulls.
CREATE FUNCTION write(
    _owner text, _subject text, _write jsonb,
    _holders bigint[], _blobs text[], _part_numbers bigint[], _parts bytea[]
) RETURNS SETOF run_states LANGUAGE plpgsql AS $$
DECLARE
    _session bigint;
    _run run_states;
    _notices text := '';
BEGIN
    IF NOT is_as_seen(_owner, _write) THEN
        RETURN;
    END IF;
    IF _write ? 'session' THEN
        _session := put_session(_owner, _write);
        IF _session IS NULL THEN
            RETURN;
        END IF;
        _notices := ' s' || _session;
    END IF;
    IF _write ? 'user' THEN
        -- The session may have been written, so a conflict must undo the whole call.
        PERFORM refuse('conflict') WHERE NOT put_user(_owner, _write -> 'user');
    END IF;
    IF _write ? 'removal' THEN
        PERFORM remove_runs(_owner, _session, _write -> 'removal');
    END IF;
    SELECT _notices || coalesce(string_agg(update_run(change), ''), '') INTO _notices
    FROM jsonb_array_elements(_write -> 'runs') AS change;
    IF _write ? 'new_run' THEN
        _notices := _notices || insert_run(_owner, _subject, _session, _write -> 'new_run');
    END IF;
    SELECT * INTO _run FROM run_states WHERE id = _subject;
    PERFORM keep_blob_part(_run.key, holder, blob, number, data)
    FROM unnest(_holders, _blobs, _part_numbers, _parts) AS part(holder, blob, number, data);
    INSERT INTO idempotency_keys SELECT _owner, name, _run.key, NOT _write ? 'new_run', fingerprint
    FROM jsonb_populate_record(NULL::idempotency_keys, _write -> 'key') WHERE name IS NOT NULL;
    PERFORM announce(_notices);
    RETURN NEXT _run;
END $$;
