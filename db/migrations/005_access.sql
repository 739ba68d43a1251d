ALTER TABLE batch ADD COLUMN is_public   INTEGER NOT NULL DEFAULT 0;
ALTER TABLE batch ADD COLUMN is_adaptive INTEGER NOT NULL DEFAULT 0;

-- The only accounts whose hosts may run a batch. With no rows, any may.
CREATE TABLE batch_account (
    batch_id   INTEGER NOT NULL REFERENCES batch,
    account_id INTEGER NOT NULL REFERENCES account,
    PRIMARY KEY (batch_id, account_id)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER batch_forgets_accounts AFTER DELETE ON batch
BEGIN
    DELETE FROM batch_account WHERE batch_id = old.id;
END;

-- So that a listing never passes over batches that its caller may not see.
CREATE INDEX batch_of_account ON batch (account_id) WHERE opened_ms IS NOT NULL;
CREATE INDEX batch_public ON batch (id) WHERE opened_ms IS NOT NULL AND is_public;

-- The operator chose who holds it. Any other account has the name that a stranger asked for.
ALTER TABLE account ADD COLUMN is_reserved INTEGER NOT NULL DEFAULT 0;
UPDATE account SET is_reserved = 1 WHERE id IN (SELECT account_id FROM token WHERE role = 'admin');

-- A token's role is now admin, submitter, reader, monitor, invite, account or host.
ALTER TABLE token ADD COLUMN is_issued  INTEGER NOT NULL DEFAULT 0; -- and not given by joining
ALTER TABLE token ADD COLUMN label      TEXT NOT NULL DEFAULT '';
ALTER TABLE token ADD COLUMN sees_all   INTEGER NOT NULL DEFAULT 0; -- a reader of every account
ALTER TABLE token ADD COLUMN expires_ms INTEGER NOT NULL DEFAULT 0; -- 0 is never
ALTER TABLE token ADD COLUMN most_uses  INTEGER NOT NULL DEFAULT 0; -- of an invite; 0 is any number
ALTER TABLE token ADD COLUMN use_count  INTEGER NOT NULL DEFAULT 0;
UPDATE token SET is_issued = 1 WHERE role = 'admin';
CREATE INDEX token_of_account ON token (account_id);
CREATE INDEX token_of_person ON token (account_id) WHERE host_id IS NULL;
CREATE INDEX token_of_host ON token (host_id) WHERE host_id IS NOT NULL;
CREATE INDEX token_issued ON token (sha256) WHERE is_issued;
CREATE INDEX token_lasting_admin ON token (sha256) WHERE role = 'admin' AND expires_ms = 0;

-- A token that is revoked leaves its table. This tells its holder so, and tells a restore.
CREATE TABLE revoked_token (
    sha256     BLOB PRIMARY KEY,
    revoked_ms INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- An account that has sent a file's bytes. Knowing its hash proves nothing.
CREATE TABLE account_file (
    sha256     BLOB NOT NULL,
    account_id INTEGER NOT NULL REFERENCES account,
    PRIMARY KEY (sha256, account_id)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER file_forgets_accounts AFTER DELETE ON file
BEGIN
    DELETE FROM account_file WHERE sha256 = old.sha256;
END;

-- An entry is committed before its action begins, and is given its outcome once.
CREATE TABLE audit (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    at_ms   INTEGER NOT NULL,
    account TEXT NOT NULL,
    role    TEXT NOT NULL,
    token   TEXT NOT NULL, -- its id
    address TEXT NOT NULL,
    action  TEXT NOT NULL, -- the method and the path
    status  INTEGER,       -- the reply's
    detail  TEXT NOT NULL DEFAULT ''
) STRICT;

CREATE TRIGGER audit_keeps_entries BEFORE DELETE ON audit
BEGIN
    SELECT RAISE(ABORT, 'the audit log is only added to');
END;

CREATE TRIGGER audit_keeps_facts
BEFORE UPDATE OF id, at_ms, account, role, token, address, action ON audit
BEGIN
    SELECT RAISE(ABORT, 'the audit log is only added to');
END;

CREATE TRIGGER audit_keeps_outcomes BEFORE UPDATE ON audit WHEN old.status IS NOT NULL
BEGIN
    SELECT RAISE(ABORT, 'the audit log is only added to');
END;
