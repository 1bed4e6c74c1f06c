-- Deleting.

-- A session may have been given a run just before it was locked, so that is checked again.
CREATE FUNCTION expire(_seconds float8, _most bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    _before constant timestamptz := now() - make_interval(secs => _seconds);
    _sessions constant bigint[] := ARRAY(
        SELECT key FROM sessions s WHERE updated_at <= _before AND NOT deleted
            AND NOT EXISTS (SELECT FROM runs WHERE session = s.key AND ended_at IS NULL)
        ORDER BY updated_at LIMIT _most FOR UPDATE SKIP LOCKED);
    _runs constant bigint[] := ARRAY(
        SELECT key FROM runs WHERE session IS NULL AND ended_at <= _before
        ORDER BY ended_at LIMIT _most FOR UPDATE SKIP LOCKED);
BEGIN
    UPDATE sessions s SET deleted = true, version = version + 1 WHERE key = ANY (_sessions)
        AND NOT EXISTS (SELECT FROM runs WHERE session = s.key AND ended_at IS NULL);
    DELETE FROM runs WHERE key = ANY (_runs);
    PERFORM announce(string_agg(' s' || key, '')) FROM unnest(_sessions) AS key;
    RETURN cardinality(_sessions) + cardinality(_runs);
END $$;

-- Erases the unfinished runs of a deleted session under their owners. One that changes hands
-- meanwhile is left for the next call. False if the session has not been deleted.
CREATE FUNCTION erase_unfinished(_session bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    _nodes constant bigint[] := ARRAY(
        SELECT DISTINCT node FROM runs WHERE session = _session AND ended_at IS NULL ORDER BY node);
    _run record;
BEGIN
    PERFORM pg_advisory_xact_lock('nodes'::regclass::int, id::int) FROM unnest(_nodes) id;
    PERFORM FROM sessions WHERE key = _session AND deleted FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    FOR _run IN
        DELETE FROM runs WHERE session = _session AND ended_at IS NULL
            AND (node IS NULL OR node = ANY (_nodes))
        RETURNING key, id
    LOOP
        DELETE FROM tails WHERE run = _run.key;
        PERFORM announce('c' || _run.id || ' r' || _run.id);
    END LOOP;
    RETURN true;
END $$;

-- Erases some runs of a deleted session, and the session with the last of them. Purges take turns,
-- so that none gives a run to a fork that another is erasing.
CREATE FUNCTION purge(_only bigint, _most bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    _session bigint;
    _runs bigint[];
BEGIN
    IF EXISTS (SELECT FROM runs WHERE session = _only AND ended_at IS NULL) THEN
        RETURN erase_unfinished(_only);
    END IF;
    PERFORM pg_advisory_xact_lock('inherited'::regclass::int, 0);
    SELECT key INTO _session FROM sessions s WHERE deleted AND key = coalesce(_only, key)
        AND NOT EXISTS (SELECT FROM runs WHERE session = s.key AND ended_at IS NULL)
    LIMIT 1;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    _runs := ARRAY(SELECT key FROM runs WHERE session = _session ORDER BY key DESC LIMIT _most);
    WITH shared AS (
        DELETE FROM inherited WHERE (session, turn) IN (
            SELECT DISTINCT ON (run) session, turn FROM inherited WHERE run = ANY (_runs))
        RETURNING *
    )
    UPDATE runs SET session = shared.session, turn = shared.turn FROM shared WHERE key = shared.run;
    DELETE FROM idempotency_keys WHERE run = ANY (_runs);
    DELETE FROM runs WHERE key = ANY (_runs) AND session = _session;
    DELETE FROM sessions WHERE key = _session AND cardinality(_runs) < _most;
    RETURN true;
END $$;
