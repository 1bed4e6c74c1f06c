-- Adding to logs, and following them.

-- Raises a session's version, and gives it a title if it has none. If one of its runs has ended, the
-- one with the next turn becomes claimable. It gives the notices for that.
CREATE FUNCTION update_session(_session bigint, _title bytea, _ends boolean)
RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    UPDATE sessions SET version = version + 1, title = coalesce(title, _title),
        used = CASE WHEN _ends THEN nextval('session_uses') ELSE used END,
        updated_at = CASE WHEN _ends THEN now() ELSE updated_at END
    WHERE key = _session;
    UPDATE runs SET claimable = (status = 'queued') WHERE _ends AND key = (
        SELECT key FROM runs WHERE session = _session AND ended_at IS NULL AND turn IS NOT NULL
        ORDER BY turn LIMIT 1);
    RETURN ' s' || _session || CASE WHEN FOUND THEN ' q' ELSE '' END;
END $$;

-- Commits the appends of many runs. Sent again, it changes nothing and gives the same outcomes.
--
-- Those that only add to a tail come first, and are written by one statement. `fenced` has the keys
-- of the refused ones. The others, from `_ids` on, each have an entry in `outcomes`.
CREATE FUNCTION append(
    _nodes bigint[], _digest text,
    _tail_runs bigint[], _tail_tokens bigint[], _tail_afters bigint[], _tail_lasts bigint[],
    _tail_lines bytea[],
    _ids text[], _tokens bigint[], _afters bigint[], _lasts bigint[], _lines bytea[],
    _segment_lasts bigint[], _segment_sizes bigint[], _segments bytea[],
    _progresses bytea[], _titles bytea[], _pendings text[], _refusals boolean[], _attempts bigint[],
    _commands_read bigint[], _erased text[], _statuses text[],
    _blob_runs text[], _blobs text[], _part_numbers bigint[], _parts bytea[],
    _word_runs text[], _words text[], _webhook_runs text[], _webhooks bytea[], _spending jsonb,
    OUT fenced bigint[], OUT outcomes text[]
) LANGUAGE plpgsql AS $$
DECLARE
    _one record;
    _run record;
    _ends boolean;
    _queues boolean := false;
    _pending text[];
    _applied text[] := '{}';
    _notices text := '';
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
            _progresses, _titles, _pendings, _refusals, _attempts, _commands_read, _erased, _statuses
        ) AS a(
            id, token, after_seq, last_seq, lines, segment_last, segment_size, segment,
            progress, title, pending, refuses_steering, attempts, commands_read, erased, status)
    LOOP
        SELECT key, session, turn, node, token, sealed_seq, last_seq,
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
            _applied := _applied || _one.id;
            IF _one.id = ANY (_blob_runs) THEN
                PERFORM keep_blob_part(_run.key, 0, blob, number, data)
                FROM unnest(_blob_runs, _blobs, _part_numbers, _parts) AS part(id, blob, number, data)
                WHERE id = _one.id;
            END IF;
            IF _one.erased <> '{}' THEN
                PERFORM erase_input(_run.key, _one.erased::bigint[]);
            END IF;
            IF num_nonnulls(_one.segment_last, _one.progress, _one.attempts) > 0 THEN
                _pending := nullif(string_to_array(_one.pending, ' '), '{}');
                UPDATE runs SET
                    sealed_seq = greatest(sealed_seq, _one.segment_last),
                    progress = coalesce(_one.progress, progress),
                    pending = CASE WHEN _one.progress IS NULL THEN pending ELSE _pending END,
                    refuses_steering = coalesce(_one.refuses_steering, refuses_steering),
                    revision = revision + (_one.progress IS NOT NULL AND (pending, refuses_steering)
                        IS DISTINCT FROM (_pending, _one.refuses_steering))::int,
                    attempts = coalesce(_one.attempts, attempts)
                WHERE key = _run.key;
            END IF;
            IF _one.status <> 'running' THEN
                UPDATE runs SET status = _one.status, claimable = (_one.status = 'queued'),
                    node = NULL, lost_by = NULL, attempts = 0, revision = revision + 1,
                    ended_at = CASE WHEN _ends THEN now() END
                WHERE key = _run.key;
                PERFORM erase_input(_run.key, ARRAY[number]) FROM commands
                WHERE _ends AND run = _run.key;
                _queues := _queues OR _one.status = 'queued';
            END IF;
            IF _run.session IS NOT NULL AND (_ends OR _one.erased <> '{}') THEN
                _notices := _notices || update_session(
                    _run.session, CASE WHEN _run.turn IS NOT NULL THEN _one.title END, _ends);
            END IF;
        END IF;
    END LOOP;
    IF _words <> '{}' THEN
        INSERT INTO message_words SELECT r.key, r.owner, words
        FROM unnest(_word_runs, _words) AS message(id, words),
            LATERAL (SELECT key, owner FROM runs WHERE id = message.id OFFSET 0) r
        WHERE message.id = ANY (_applied);
    END IF;
    IF _webhooks <> '{}' THEN
        INSERT INTO deliveries (run, owner, body) SELECT r.key, r.owner, body
        FROM unnest(_webhook_runs, _webhooks) AS webhook(id, body),
            LATERAL (SELECT key, owner FROM runs WHERE id = webhook.id OFFSET 0) r
        WHERE webhook.id = ANY (_applied);
    END IF;
    IF _spending IS NOT NULL THEN
        PERFORM spend(_nodes[1], _applied, _spending);
    END IF;
    IF _digest IS NOT NULL THEN
        -- Readers are shown what a digest holds, so it is sent only if all of that is in the logs.
        _notices := concat('n', _nodes[1], CASE WHEN fenced = '{}' AND outcomes <@ '{committed,unread}'
            THEN ' d' || _digest ELSE ' u' END, _notices);
    END IF;
    PERFORM announce(_notices || CASE WHEN _queues THEN ' q' ELSE '' END);
END $$;

-- For each of many cursors, in order: where its run's log ends, and the appends that reach past the
-- cursor, unless that is in a segment. The latest segment comes too if the cursor is in it and it is
-- small, as it is for each reader of a run that has just ended. An unknown run has a row of nulls.
CREATE FUNCTION follow(_ids text[], _afters bigint[]) RETURNS TABLE (
    run_key bigint, sealed bigint, finished boolean, log_end bigint, appended bytea,
    after_seq bigint, size bigint, plain boolean, data bytea
) LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT r.key, r.sealed_seq, r.ended_at IS NOT NULL,
        coalesce(t.last_seq, (SELECT last_seq FROM run_states WHERE key = r.key)), t.lines,
        s.after_seq, s.size, s.plain, s.data
    FROM unnest(_ids, _afters) WITH ORDINALITY AS c(id, after_seq, place)
    LEFT JOIN LATERAL (SELECT key, sealed_seq, ended_at FROM runs WHERE id = c.id OFFSET 0) r ON true
    CROSS JOIN LATERAL (
        -- The index gives the order. One in the aggregate would set up a sort for each cursor.
        SELECT max(last_seq) AS last_seq, string_agg(lines, '') AS lines FROM (
            SELECT last_seq, lines FROM tails
            WHERE run = r.key AND last_seq > c.after_seq AND c.after_seq >= r.sealed_seq
            ORDER BY last_seq
        ) in_order
    ) t
    LEFT JOIN LATERAL (
        SELECT * FROM segments s
        WHERE c.after_seq < r.sealed_seq AND s.run = r.key AND s.last_seq = r.sealed_seq
            AND s.after_seq <= c.after_seq AND s.size <= 65536
        OFFSET 0
    ) s ON true
    ORDER BY c.place;
END $$;
