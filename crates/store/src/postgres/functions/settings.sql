-- A function keeps its plans. Those made while a table was empty must still suit it once it is not.
DO $$
DECLARE
    _function regprocedure;
BEGIN
    FOR _function IN SELECT oid FROM pg_proc WHERE pronamespace = 'runstream'::regnamespace LOOP
        EXECUTE format('ALTER FUNCTION %s SET search_path = runstream, pg_temp
            SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
            SET enable_bitmapscan = off SET jit = off', _function);
    END LOOP;
END $$;
