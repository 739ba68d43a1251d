-- A run is the batch of one unit that `lull run` makes.
ALTER TABLE batch ADD COLUMN is_run  INTEGER NOT NULL DEFAULT 0;
ALTER TABLE batch ADD COLUMN host_id INTEGER NOT NULL DEFAULT 0; -- the only one that may run it, or 0
CREATE INDEX batch_run_by_age ON batch (opened_ms) WHERE is_run AND opened_ms IS NOT NULL;
CREATE INDEX batch_of_bundle ON batch (bundle_id);

CREATE INDEX host_by_name ON host (name COLLATE NOCASE);

-- When a run last used it. Only such bundles are ever deleted.
ALTER TABLE bundle ADD COLUMN run_ms INTEGER;
CREATE INDEX bundle_run_by_age ON bundle (run_ms) WHERE run_ms IS NOT NULL;

CREATE TRIGGER bundle_file_loosens AFTER DELETE ON bundle_file
BEGIN
    INSERT INTO loose_file VALUES (old.sha256, (SELECT now_clock FROM project), NULL)
    ON CONFLICT DO UPDATE SET since_clock = max(since_clock, excluded.since_clock);
END;
