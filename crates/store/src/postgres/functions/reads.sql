-- What is read for every run. These take longer to plan than to carry out, and a function keeps its plans.

CREATE FUNCTION find_run(_id text, _owner text) RETURNS SETOF run_states LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT * FROM (SELECT * FROM run_states WHERE id = _id OFFSET 0) found
    WHERE owner = _owner;
END $$;

CREATE FUNCTION find_origin(_id text)
RETURNS TABLE (request bytea, history bytea, parent text, is_shared boolean) LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT (SELECT q.request FROM requests q WHERE q.run = r.key),
        (SELECT h.history FROM histories h WHERE h.run = r.key),
        CASE WHEN r.turn IS NOT NULL THEN r.parent END,
        EXISTS (SELECT FROM inherited i WHERE i.run = r.key)
    FROM runs r WHERE r.id = _id;
END $$;

CREATE FUNCTION find_commands(_id text, _after bigint) RETURNS SETOF commands LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT * FROM commands
    WHERE run = (SELECT key FROM runs WHERE id = _id) AND number > _after ORDER BY number;
END $$;
