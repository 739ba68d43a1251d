-- Every trust file that has been published. project.root_key stays the first root key, by which
-- backups know the project; the present one is the latest file's.
CREATE TABLE trust (
    serial              INTEGER PRIMARY KEY,
    expires_ms          INTEGER NOT NULL,
    retired_root        TEXT, -- the id of the key that signed it, if it names a successor
    signature           BLOB NOT NULL,
    successor_signature BLOB NOT NULL,
    text                BLOB NOT NULL
) STRICT;
CREATE INDEX trust_by_retired_root ON trust (retired_root) WHERE retired_root IS NOT NULL;

-- Empty while the bundle may run, and otherwise why not, as in 'it is revoked'.
ALTER TABLE bundle ADD COLUMN distrust TEXT NOT NULL DEFAULT '';
