-- Drops the views and functions of any earlier format. They hold no data, and are made anew after
-- the tables have been migrated.
DO $$
DECLARE
    _function oid;
BEGIN
    FOR _function IN SELECT oid FROM pg_proc WHERE pronamespace = 'runstream'::regnamespace LOOP
        EXECUTE format('DROP FUNCTION %s CASCADE', _function::regprocedure);
    END LOOP;
END $$;
DROP VIEW IF EXISTS run_states, session_states;
