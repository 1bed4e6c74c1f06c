-- Nodes, and which of them owns each run.
--
-- A run's `node` and `token` change only while it has no owner, or under its owner's advisory
-- lock. A commit holds that lock from its check of the tokens to its end.

-- Queues the runs of nodes whose rows and advisory locks the caller holds.
CREATE FUNCTION evict(_nodes bigint[]) RETURNS void LANGUAGE plpgsql AS $$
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

CREATE FUNCTION leave(_node bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock('nodes'::regclass::int, _node::int);
    PERFORM FROM nodes WHERE id = _node FOR UPDATE;
    PERFORM evict(ARRAY[_node]);
END $$;

-- A node can fall silent in the last bytes of a statement, which then keeps its locks until TCP
-- gives up. This ends such statements, if they are calls of these functions by the same role.
--
-- It also ends a connection that takes no more notifications. PostgreSQL would keep them all for it,
-- and refuse every commit once its queue was full.
CREATE FUNCTION end_stranded(_seconds float8) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = session_user
        AND state = 'active' AND wait_event_type = 'Client' AND query ~ '\srunstream\.\w+\('
        AND query_start < now() - make_interval(secs => _seconds)
        AND (backend_xid IS NOT NULL OR pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory'));
    PERFORM pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = session_user
        AND query = 'LISTEN runstream' AND wait_event = 'ClientWrite';
END $$;

CREATE FUNCTION evict_expired() RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    _nodes bigint[] := ARRAY(
        SELECT id FROM nodes WHERE expires_at < now() FOR UPDATE SKIP LOCKED);
BEGIN
    _nodes := ARRAY(SELECT id FROM unnest(_nodes) id
        WHERE pg_try_advisory_xact_lock('nodes'::regclass::int, id::int));
    PERFORM evict(_nodes) WHERE _nodes <> '{}';
    RETURN _nodes;
END $$;

-- Renews a node's lease, and tells it what a lost notification would have.
--
-- A node that has been out of touch may have shared an outage of the database with all the others.
-- It gives them one lease's time to come back, so that an outage moves no run. So does a new node,
-- if the database has only just started.
CREATE FUNCTION renew(
    _node bigint, _capacity bigint, _seconds float8, _ticket bigint, _is_first boolean,
    OUT joined timestamptz, OUT sees_expired boolean, OUT sees_claimable boolean,
    OUT commanded text[], OUT command_numbers bigint[], OUT seconds_to_expiry float8
) LANGUAGE plpgsql AS $$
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
    SELECT extract(epoch FROM min(expires_at) - now()) INTO seconds_to_expiry
    FROM nodes WHERE expires_at >= now();
    sees_claimable := EXISTS (SELECT FROM runs WHERE claimable);
    SELECT coalesce(array_agg(id), '{}'), coalesce(array_agg(last_command), '{}')
    INTO commanded, command_numbers
    FROM runs WHERE node = _node AND last_command > 0;
    -- By this, a node knows that it would hear other notifications too.
    PERFORM pg_notify('runstream', '');
END $$;

-- A cancelled run needs no room. It is left to a node that offers its queue, if there is one.
CREATE FUNCTION claim(
    _node bigint, _ticket bigint, _serial bigint, _room bigint, _most bigint, _queues text[],
    _version bigint, _only text[], _attempts_cap bigint, _chosen text[]
) RETURNS SETOF run_states LANGUAGE plpgsql AS $$
DECLARE
    _sessions constant bigint[] := ARRAY(SELECT session FROM runs WHERE id = ANY (_only));
    _capacity bigint;
    _runs bigint[];
BEGIN
    UPDATE nodes SET last_ticket = _ticket,
        queues = CASE WHEN _only IS NULL AND capacity > 0 THEN _queues ELSE '{}' END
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
                AND (coalesce(queue, agent) = ANY (_queues) AND _capacity > 0
                    OR NOT EXISTS (
                        SELECT FROM nodes n WHERE coalesce(r.queue, r.agent) = ANY (n.queues)))
            ORDER BY key LIMIT _most FOR NO KEY UPDATE SKIP LOCKED
        ) || ARRAY(
            SELECT key FROM runs
            WHERE claimable AND NOT cancelled AND log_version <= _version
                AND (_only IS NULL OR id = ANY (_only) OR session = ANY (_sessions))
                AND coalesce(queue, agent) = ANY (_queues) AND (_chosen IS NULL OR id = ANY (_chosen))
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
