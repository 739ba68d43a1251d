CREATE INDEX unit_input_by_file ON unit_input (sha256);
CREATE INDEX task_file_by_file ON task_file (sha256);
CREATE INDEX bundle_file_by_file ON bundle_file (sha256);

-- Files that perhaps nothing needs: each has lately been uploaded or asked about, or has lost a
-- reference. Only these are ever considered for removal, so that costs nothing for the rest. The row
-- comes before the bytes are stored and goes after they are removed, so a crash leaves none behind.
CREATE TABLE loose_file (
    sha256      BLOB PRIMARY KEY,
    since_clock INTEGER NOT NULL,
    -- The newest submission that was being filled then, since the file may be for any of those.
    batch_id    INTEGER
) STRICT, WITHOUT ROWID;
CREATE INDEX loose_file_by_age ON loose_file (since_clock);

CREATE TRIGGER unit_input_loosens AFTER DELETE ON unit_input
WHEN NOT EXISTS (SELECT 1 FROM unit_input WHERE sha256 = old.sha256)
BEGIN
    INSERT INTO loose_file VALUES (old.sha256, (SELECT now_clock FROM project), NULL)
    ON CONFLICT DO UPDATE SET since_clock = max(since_clock, excluded.since_clock);
END;

CREATE TRIGGER task_file_loosens AFTER DELETE ON task_file
BEGIN
    INSERT INTO loose_file VALUES (old.sha256, (SELECT now_clock FROM project), NULL)
    ON CONFLICT DO UPDATE SET since_clock = max(since_clock, excluded.since_clock);
END;

INSERT INTO loose_file
SELECT sha256, (SELECT now_clock FROM project), (SELECT max(id) FROM batch WHERE state = 'filling')
FROM file
WHERE NOT EXISTS (SELECT 1 FROM unit_input WHERE sha256 = file.sha256)
  AND NOT EXISTS (SELECT 1 FROM task_file WHERE sha256 = file.sha256)
  AND NOT EXISTS (SELECT 1 FROM bundle_file WHERE sha256 = file.sha256);
