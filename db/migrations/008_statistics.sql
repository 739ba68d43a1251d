-- What the public pages show, kept as running totals so that reading them walks nothing.

-- These two outlive the batches that they came from. A withdrawal takes from both.
ALTER TABLE project ADD COLUMN valid_count    INTEGER NOT NULL DEFAULT 0;
ALTER TABLE project ADD COLUMN credit         INTEGER NOT NULL DEFAULT 0;
-- The same, as of the latest point of the history.
ALTER TABLE project ADD COLUMN noted_valid    INTEGER NOT NULL DEFAULT 0;
ALTER TABLE project ADD COLUMN noted_credit   INTEGER NOT NULL DEFAULT 0;
-- The triggers below keep these.
ALTER TABLE project ADD COLUMN volunteers     INTEGER NOT NULL DEFAULT 0; -- accounts with a host
ALTER TABLE project ADD COLUMN hosts          INTEGER NOT NULL DEFAULT 0;
ALTER TABLE project ADD COLUMN hosts_online   INTEGER NOT NULL DEFAULT 0;
ALTER TABLE project ADD COLUMN devices        INTEGER NOT NULL DEFAULT 0;
ALTER TABLE project ADD COLUMN devices_online INTEGER NOT NULL DEFAULT 0;

-- Credit has no index, which every report would pay for: see server/ranking.h.
ALTER TABLE account ADD COLUMN agreed_count INTEGER NOT NULL DEFAULT 0;
UPDATE account SET agreed_count = done.count
FROM (SELECT account_id, sum(agreed_count) AS count
      FROM device CROSS JOIN host ON host.id = host_id GROUP BY 1) AS done
WHERE account.id = done.account_id;

-- How many of an account's tasks stand in a batch's results.
CREATE TABLE contribution (
    account_id   INTEGER NOT NULL REFERENCES account,
    batch_id     INTEGER NOT NULL REFERENCES batch,
    agreed_count INTEGER NOT NULL,
    PRIMARY KEY (account_id, batch_id)
) STRICT, WITHOUT ROWID;
INSERT INTO contribution
SELECT account_id, unit_id >> 32, count(*) FROM task WHERE state = 'agreed' GROUP BY 1, 2;
CREATE INDEX contribution_by_batch ON contribution (batch_id);

CREATE INDEX unit_failed ON unit (id) WHERE state = 'failed';

-- The units in which a report has been outvoted. An index of such tasks would slow every task.
CREATE TABLE dispute (
    unit_id INTEGER PRIMARY KEY REFERENCES unit
) STRICT;
INSERT INTO dispute SELECT DISTINCT unit_id FROM task WHERE state = 'disagreed';

-- A host is online while it has a lease's end and its token. That end moves with every sync, so the
-- indexes and triggers are on a column that changes only when the host comes or goes.
ALTER TABLE host ADD COLUMN is_revoked INTEGER NOT NULL DEFAULT 0;
ALTER TABLE host ADD COLUMN is_online  INTEGER NOT NULL DEFAULT 0;
UPDATE host SET is_revoked = 1, lease_end_clock = min(lease_end_clock, 0)
WHERE NOT EXISTS (SELECT 1 FROM token WHERE host_id = host.id);
UPDATE host SET is_online = 1 WHERE lease_end_clock IS NOT NULL AND NOT is_revoked;
CREATE INDEX host_by_presence ON host (is_online);
CREATE INDEX host_of_account_by_presence ON host (account_id, is_online);
CREATE INDEX host_referee ON host (id) WHERE is_referee;

-- The devices that were in their hosts' latest syncs.
CREATE TABLE model (
    kind           TEXT NOT NULL,
    name           TEXT NOT NULL,
    devices        INTEGER NOT NULL,
    devices_online INTEGER NOT NULL,
    PRIMARY KEY (kind, name)
) STRICT, WITHOUT ROWID;
CREATE INDEX model_by_use ON model (devices_online DESC, devices DESC);
INSERT INTO model
SELECT kind, model, count(*), sum(is_online) FROM device CROSS JOIN host ON host.id = host_id
WHERE is_present GROUP BY 1, 2;

UPDATE project SET
    valid_count    = (SELECT coalesce(sum(valid_count), 0) FROM batch),
    credit         = (SELECT coalesce(sum(credit), 0) FROM account),
    volunteers     = (SELECT count(DISTINCT account_id) FROM host),
    hosts          = (SELECT count(*) FROM host),
    hosts_online   = (SELECT count(*) FROM host WHERE is_online),
    devices        = (SELECT coalesce(sum(devices), 0) FROM model),
    devices_online = (SELECT coalesce(sum(devices_online), 0) FROM model);
UPDATE project SET noted_valid = valid_count, noted_credit = credit;

CREATE TRIGGER host_joins AFTER INSERT ON host
BEGIN
    UPDATE project SET hosts = hosts + 1, volunteers = volunteers +
        (NOT EXISTS (SELECT 1 FROM host WHERE account_id = new.account_id AND id != new.id));
    UPDATE host SET is_online = 1 WHERE id = new.id AND lease_end_clock IS NOT NULL;
END;

CREATE TRIGGER host_moves AFTER UPDATE OF account_id ON host
BEGIN
    UPDATE project SET volunteers = (SELECT count(DISTINCT account_id) FROM host);
END;

CREATE TRIGGER host_counts_online AFTER UPDATE OF is_online ON host
BEGIN
    UPDATE project SET hosts_online = hosts_online + new.is_online - old.is_online;
    UPDATE model SET devices_online = devices_online + (new.is_online - old.is_online) *
        (SELECT count(*) FROM device WHERE host_id = new.id AND is_present
         AND device.kind = model.kind AND device.model = model.name)
    WHERE (kind, name) IN (SELECT kind, model FROM device WHERE host_id = new.id AND is_present);
END;

CREATE TRIGGER device_joins AFTER INSERT ON device WHEN new.is_present
BEGIN
    INSERT INTO model VALUES (new.kind, new.model, 0, 0) ON CONFLICT DO NOTHING;
    UPDATE model SET devices = devices + 1,
        devices_online = devices_online + (SELECT is_online FROM host WHERE id = new.host_id)
    WHERE kind = new.kind AND name = new.model;
END;

CREATE TRIGGER device_changes AFTER UPDATE OF is_present, kind, model ON device
WHEN (old.is_present, old.kind, old.model) != (new.is_present, new.kind, new.model)
BEGIN
    INSERT INTO model SELECT new.kind, new.model, 0, 0 WHERE new.is_present ON CONFLICT DO NOTHING;
    UPDATE model SET devices = devices + 1,
        devices_online = devices_online + (SELECT is_online FROM host WHERE id = new.host_id)
    WHERE kind = new.kind AND name = new.model AND new.is_present;
    UPDATE model SET devices = devices - 1,
        devices_online = devices_online - (SELECT is_online FROM host WHERE id = old.host_id)
    WHERE kind = old.kind AND name = old.model AND old.is_present;
    DELETE FROM model WHERE kind = old.kind AND name = old.model AND devices = 0;
END;

CREATE TRIGGER model_counts_devices AFTER UPDATE ON model
BEGIN
    UPDATE project SET devices = devices + new.devices - old.devices,
        devices_online = devices_online + new.devices_online - old.devices_online;
END;

-- The latest points of each span: see db/history.h. A point with nothing in it has no row.
CREATE TABLE history (
    step_seconds INTEGER NOT NULL,
    step         INTEGER NOT NULL, -- how many such steps after 1970 it begins
    units        INTEGER NOT NULL, -- gained in it, as is the credit
    credit       INTEGER NOT NULL,
    hosts        INTEGER NOT NULL, -- the most that were online, as are the devices
    devices      INTEGER NOT NULL,
    PRIMARY KEY (step_seconds, step)
) STRICT, WITHOUT ROWID;
