-- Users' rows and usage.

-- False if the row is not as it was read.
CREATE FUNCTION put_user(_owner text, _change jsonb) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    _row constant users := jsonb_populate_record(NULL::users, _change);
    _keeps constant boolean := _row.window_at IS NULL;
BEGIN
    IF _row.version IS NULL THEN
        INSERT INTO users (owner, user_id, version, window_at, runs)
        VALUES (_owner, _row.user_id, 1, _row.window_at, _row.runs) ON CONFLICT DO NOTHING;
    ELSE
        UPDATE users SET version = version + 1, window_at = coalesce(_row.window_at, window_at),
            runs = runs * _keeps::int + _row.runs, tokens = tokens * _keeps::int,
            cost_usd = cost_usd * _keeps::int, is_unpriced = is_unpriced AND _keeps
        WHERE owner = _owner AND user_id = _row.user_id AND version = _row.version;
    END IF;
    RETURN FOUND;
END $$;

-- Rows are locked in the order of their keys.
CREATE FUNCTION add_usage(_rows usage[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO usage AS u
    SELECT owner, user_id, day, agent, model, slot, sum(runs), sum(input_tokens), sum(output_tokens),
        sum(cache_read_tokens), sum(unpriced_tokens), sum(cost_usd), sum(failed_runs),
        sum(timed_calls), sum(first_token_ms)
    FROM unnest(_rows) GROUP BY 1, 2, 3, 4, 5, 6 ORDER BY 1, 2, 3, 4, 5, 6
    ON CONFLICT (owner, user_id, day, agent, model, slot) DO UPDATE SET runs = u.runs + excluded.runs,
        input_tokens = u.input_tokens + excluded.input_tokens,
        output_tokens = u.output_tokens + excluded.output_tokens,
        cache_read_tokens = u.cache_read_tokens + excluded.cache_read_tokens,
        unpriced_tokens = u.unpriced_tokens + excluded.unpriced_tokens,
        cost_usd = u.cost_usd + excluded.cost_usd, failed_runs = u.failed_runs + excluded.failed_runs,
        timed_calls = u.timed_calls + excluded.timed_calls,
        first_token_ms = u.first_token_ms + excluded.first_token_ms;
END $$;

-- Adds what these runs have spent to the totals, and to their users' windows.
CREATE FUNCTION spend(_node bigint, _ids text[], _spending jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _one record;
    _rows usage[];
    _unpriced text[];
BEGIN
    SELECT array_agg(jsonb_populate_record(NULL::usage, spent || jsonb_build_object(
            'owner', r.owner, 'user_id', coalesce(r.user_id, ''), 'agent', r.agent, 'slot', _node % 8))),
        array_agg(r.owner || ' ' || r.user_id) FILTER (WHERE (spent -> 'is_unpriced')::boolean)
    INTO _rows, _unpriced
    FROM jsonb_array_elements(_spending) AS spent,
        LATERAL (SELECT owner, user_id, agent FROM runs WHERE id = spent ->> 'run' OFFSET 0) r
    WHERE spent ->> 'run' = ANY (_ids);
    PERFORM add_usage(_rows);
    FOR _one IN
        SELECT owner, user_id, sum(input_tokens + output_tokens) AS tokens, sum(cost_usd) AS cost_usd
        FROM unnest(_rows) WHERE user_id <> '' GROUP BY 1, 2 ORDER BY 1, 2
    LOOP
        UPDATE users SET tokens = tokens + _one.tokens, cost_usd = cost_usd + _one.cost_usd,
            is_unpriced = is_unpriced OR coalesce(owner || ' ' || user_id = ANY (_unpriced), false)
        WHERE owner = _one.owner AND user_id = _one.user_id AND window_at IS NOT NULL;
    END LOOP;
END $$;

-- The usage goes to a slot that no commit writes, so that this and a commit never wait for each other
-- in a circle.
CREATE FUNCTION erase_user(_owner text, _user text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _rows usage[];
BEGIN
    PERFORM FROM usage WHERE owner = _owner AND user_id = _user
    ORDER BY day, agent, model, slot FOR UPDATE;
    WITH erased AS (DELETE FROM usage WHERE owner = _owner AND user_id = _user RETURNING usage AS total)
    SELECT array_agg(jsonb_populate_record(total, '{"user_id": "", "slot": -1}')) INTO _rows FROM erased;
    PERFORM add_usage(_rows);
    DELETE FROM secrets WHERE owner = _owner AND user_id = _user;
    DELETE FROM users WHERE owner = _owner AND user_id = _user;
END $$;
