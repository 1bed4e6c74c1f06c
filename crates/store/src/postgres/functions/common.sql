-- What the other functions share.
--
-- Each write is one call of a function, so a node that freezes or is cut off holds no lock. Whoever
-- locks several runs has first locked their sessions, in the order of their keys.

CREATE VIEW run_states AS
SELECT r.*,
    (SELECT id FROM sessions WHERE key = r.session) AS session_id,
    coalesce(
        (SELECT max(last_seq) FROM tails WHERE run = r.key AND last_seq > r.sealed_seq),
        r.sealed_seq) AS last_seq,
    (SELECT size FROM requests WHERE run = r.key) AS request_bytes,
    (SELECT json_agg(json_build_array(number, steers, call_id, size) ORDER BY number)::text
        FROM commands WHERE run = r.key) AS commands
FROM runs r;

CREATE VIEW session_states AS
SELECT s.*, (
    SELECT id FROM runs WHERE session = s.key AND ended_at IS NULL AND turn IS NOT NULL
    ORDER BY turn LIMIT 1
) AS active_id, (
    SELECT NOT cancelled AND NOT pending <@ ARRAY(SELECT call_id FROM commands WHERE run = r.key)
    FROM runs r WHERE session = s.key AND ended_at IS NULL AND turn IS NOT NULL ORDER BY turn LIMIT 1
) IS TRUE AS is_pending FROM sessions s;

CREATE FUNCTION refuse(_why text, _what text DEFAULT '') RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE USING ERRCODE = 'RS001', MESSAGE = _why, DETAIL = _what;
END $$;

-- Sends a transaction's words to every node, in the form that notices.rs reads. They are ASCII.
CREATE FUNCTION announce(_notices text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _size constant int := 7900;
    _bytes constant bytea := convert_to(_notices, 'UTF8');
    _pieces constant int := (length(_bytes) + _size - 1) / _size;
BEGIN
    IF _pieces = 1 THEN
        PERFORM pg_notify('runstream', _notices);
    ELSE
        PERFORM pg_notify('runstream', piece % _pieces || ' '
            || convert_from(substr(_bytes, (piece - 1) * _size + 1, _size), 'UTF8'))
        FROM generate_series(1, _pieces) piece;
    END IF;
END $$;

-- Stores one part of a blob unless it is there, and has the run hold the blob. With no data, the blob
-- must be there.
CREATE FUNCTION keep_blob_part(_run bigint, _holder bigint, _blob text, _number bigint, _data bytea)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF _number = 0 THEN
        -- Many runs hold the same instructions, and this lock lets their commits overlap.
        PERFORM FROM blobs WHERE id = _blob FOR KEY SHARE;
        IF NOT FOUND THEN
            PERFORM refuse('unknown_blob') WHERE _data IS NULL;
            INSERT INTO blobs VALUES (_blob) ON CONFLICT (id) DO UPDATE SET id = _blob;
        END IF;
        INSERT INTO blob_holders VALUES (_run, _holder, _blob) ON CONFLICT DO NOTHING;
    END IF;
    INSERT INTO blob_parts SELECT _blob, _number, _data WHERE _data IS NOT NULL ON CONFLICT DO NOTHING;
END $$;

CREATE FUNCTION release_blob() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    -- Whoever deletes the holder that this locks will look again.
    PERFORM FROM blob_holders WHERE blob = OLD.blob LIMIT 1 FOR KEY SHARE SKIP LOCKED;
    IF FOUND THEN
        RETURN NULL;
    END IF;
    PERFORM FROM blobs WHERE id = OLD.blob FOR UPDATE;
    DELETE FROM blobs WHERE id = OLD.blob
        AND NOT EXISTS (SELECT FROM blob_holders WHERE blob = OLD.blob)
        AND NOT EXISTS (SELECT FROM uploads WHERE blob = OLD.blob);
    RETURN NULL;
END $$;
CREATE TRIGGER release_blob AFTER DELETE ON blob_holders
FOR EACH ROW EXECUTE FUNCTION release_blob();
CREATE TRIGGER release_blob AFTER DELETE ON uploads
FOR EACH ROW EXECUTE FUNCTION release_blob();

-- Erases these commands of a run, and its request if -1 is among them.
CREATE FUNCTION erase_input(_run bigint, _numbers bigint[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM requests WHERE run = _run AND -1 = ANY (_numbers);
    DELETE FROM commands WHERE run = _run AND number = ANY (_numbers);
    DELETE FROM blob_holders WHERE run = _run AND holder = ANY (_numbers);
END $$;
