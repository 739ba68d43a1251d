-- Records: see server/schedule/standing.h. A report is `confirmed` if another account agreed with it.
ALTER TABLE account ADD COLUMN confirmed_count INTEGER NOT NULL DEFAULT 0; -- since it was last caught
ALTER TABLE account ADD COLUMN passed_up       REAL    NOT NULL DEFAULT 0; -- tasks, for each one done
ALTER TABLE account ADD COLUMN credit          INTEGER NOT NULL DEFAULT 0;
ALTER TABLE account ADD COLUMN is_caught       INTEGER NOT NULL DEFAULT 0; -- and not established since
ALTER TABLE account ADD COLUMN first_stamp     INTEGER; -- as a device's; NULL until it has one
ALTER TABLE host    ADD COLUMN is_referee      INTEGER NOT NULL DEFAULT 0;
ALTER TABLE device  ADD COLUMN credit          INTEGER NOT NULL DEFAULT 0;
ALTER TABLE device  ADD COLUMN streak          INTEGER NOT NULL DEFAULT 0; -- confirmed in a row
ALTER TABLE device  ADD COLUMN dropped_count   INTEGER NOT NULL DEFAULT 0; -- less one for each done
ALTER TABLE device  ADD COLUMN fault_count     INTEGER NOT NULL DEFAULT 0; -- in a row
ALTER TABLE device  ADD COLUMN caught_count    INTEGER NOT NULL DEFAULT 0;
ALTER TABLE device  ADD COLUMN probation_left  INTEGER NOT NULL DEFAULT 0; -- reports
ALTER TABLE device  ADD COLUMN rest_clock      INTEGER NOT NULL DEFAULT 0; -- no work until then
ALTER TABLE device  ADD COLUMN first_stamp     INTEGER NOT NULL DEFAULT 0; -- no earlier task counts
CREATE INDEX host_by_account ON host (account_id);
CREATE INDEX device_on_probation ON device (host_id) WHERE probation_left > 0;

UPDATE account SET first_stamp = 0;
UPDATE device SET credit = agreed_count WHERE agreed_count > 0;
UPDATE account SET credit = done.count, confirmed_count = done.confirmed
FROM (SELECT task.account_id, count(*) AS count, sum(quorum > 1) AS confirmed
      FROM task CROSS JOIN batch ON batch.id = unit_id >> 32
      WHERE task.state = 'agreed' GROUP BY 1) AS done
WHERE account.id = done.account_id;

-- A task may now go: reported | agreed -> withdrawn;  agreed -> reported, when its unit is reopened.
-- The first two are as they were when it was leased.
ALTER TABLE task ADD COLUMN standing    INTEGER NOT NULL DEFAULT 0; -- enum standing
ALTER TABLE task ADD COLUMN suspicion   INTEGER NOT NULL DEFAULT 0; -- extra audits, in per cent
ALTER TABLE task ADD COLUMN is_summoned INTEGER NOT NULL DEFAULT 0; -- the server chose its device

-- A unit may now go: valid -> open, when its result is withdrawn.
ALTER TABLE unit ADD COLUMN marks INTEGER NOT NULL DEFAULT 0; -- enum unit_mark

-- An event may now be `withdrawn`. A valid one says how it was checked, and by which tasks.
ALTER TABLE feed ADD COLUMN method INTEGER NOT NULL DEFAULT 0; -- enum method
ALTER TABLE feed ADD COLUMN agreed BLOB; -- their ids, 8 bytes each; NULL in older events

ALTER TABLE comparison ADD COLUMN is_near     INTEGER NOT NULL DEFAULT 0;
ALTER TABLE comparison ADD COLUMN needed_rtol REAL    NOT NULL DEFAULT 0;
ALTER TABLE comparison ADD COLUMN needed_atol REAL    NOT NULL DEFAULT 0;

-- A batch may now go: done -> running, when a result is withdrawn.
ALTER TABLE batch ADD COLUMN credit      INTEGER NOT NULL DEFAULT 1; -- for each task that agreed
ALTER TABLE batch ADD COLUMN withdrawn_count INTEGER NOT NULL DEFAULT 0;
ALTER TABLE batch ADD COLUMN rtol        REAL; -- with atol, for every real field; NULL leaves the app's
ALTER TABLE batch ADD COLUMN atol        REAL;
ALTER TABLE batch ADD COLUMN hold        TEXT    NOT NULL DEFAULT 'trial'; -- why, if it is held
ALTER TABLE batch ADD COLUMN discord     INTEGER NOT NULL DEFAULT 0; -- see server/schedule/discord.h
ALTER TABLE batch ADD COLUMN sound_models INTEGER NOT NULL DEFAULT 0;
ALTER TABLE batch ADD COLUMN needed_rtol REAL    NOT NULL DEFAULT 0;
ALTER TABLE batch ADD COLUMN needed_atol REAL    NOT NULL DEFAULT 0;

-- A unit that waits for one chosen device, or for there to be one. It is decided anew at the end.
CREATE TABLE summons (
    unit_id     INTEGER PRIMARY KEY REFERENCES unit,
    device_id   INTEGER REFERENCES device,
    until_clock INTEGER NOT NULL
) STRICT;
CREATE INDEX summons_by_device ON summons (device_id, until_clock);
CREATE INDEX summons_by_end ON summons (until_clock);

-- What the operator will not have. A device is barred if it fits every column that is not NULL.
CREATE TABLE bar (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    model      TEXT,
    driver     INTEGER,
    host_id    INTEGER REFERENCES host,
    account_id INTEGER REFERENCES account,
    reason     TEXT NOT NULL,
    created_ms INTEGER NOT NULL
) STRICT;

-- The withdrawal of all that a caught device or barred ones did: a walk through the tasks, by id.
CREATE TABLE recall (
    id         INTEGER PRIMARY KEY,
    model      TEXT,
    driver     INTEGER,
    host_id    INTEGER,
    account_id INTEGER,
    device_id  INTEGER,
    only_unproven INTEGER NOT NULL,
    bar_id     INTEGER,
    done       INTEGER NOT NULL,
    last       INTEGER NOT NULL
) STRICT;
