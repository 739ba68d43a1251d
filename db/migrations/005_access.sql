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
