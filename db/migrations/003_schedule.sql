-- A batch's states are now:
--   filling -> running | merged | abandoned
--   running <-> paused | held;  any of those three -> done | cancelled;  done -> running
--   done | cancelled | merged -> abandoned, and then it is deleted piece by piece.
-- A merged batch is a submission that repeated or extended the batch `target_id`.
ALTER TABLE batch ADD COLUMN priority     INTEGER NOT NULL DEFAULT 0;
ALTER TABLE batch ADD COLUMN leased_count INTEGER NOT NULL DEFAULT 0;
-- While it is on trial, only that many units are served. While it fills, 1 asks for a trial.
ALTER TABLE batch ADD COLUMN trial_units  INTEGER NOT NULL DEFAULT 0;
ALTER TABLE batch ADD COLUMN trial_clock  INTEGER NOT NULL DEFAULT 0; -- of its first lease
ALTER TABLE batch ADD COLUMN trial_errors INTEGER NOT NULL DEFAULT 0;
-- The failures in the feed up to here have been retried.
ALTER TABLE batch ADD COLUMN retried_seq  INTEGER NOT NULL DEFAULT 0;
ALTER TABLE batch ADD COLUMN if_exists    TEXT NOT NULL DEFAULT 'refuse'; -- or match, or append
ALTER TABLE batch ADD COLUMN fingerprint  INTEGER NOT NULL DEFAULT 0; -- of the units that filled it
ALTER TABLE batch ADD COLUMN target_id    INTEGER NOT NULL DEFAULT 0;

-- Each submission that has gone into a batch, so that it is known if it comes again.
CREATE TABLE batch_part (
    batch_id     INTEGER NOT NULL REFERENCES batch,
    fingerprint  INTEGER NOT NULL,
    unit_count   INTEGER NOT NULL,
    first_number INTEGER NOT NULL,
    PRIMARY KEY (batch_id, fingerprint, unit_count)
) STRICT, WITHOUT ROWID;

-- Work that is too long for one transaction. One batch's jobs are done in order.
CREATE TABLE job (
    id        INTEGER PRIMARY KEY,
    batch_id  INTEGER NOT NULL REFERENCES batch,
    kind      TEXT NOT NULL,              -- cancel, retry, append or clear
    source_id INTEGER NOT NULL DEFAULT 0, -- append: the merged batch
    -- retry: seqs of the feed. append: numbers of units, in the batch that they go to.
    done      INTEGER NOT NULL DEFAULT 0,
    last      INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX job_by_batch ON job (batch_id);
INSERT INTO job (batch_id, kind) SELECT id, 'clear' FROM batch WHERE state = 'abandoned';

ALTER TABLE lane ADD COLUMN fresh_count   INTEGER NOT NULL DEFAULT 0; -- units never queued again
ALTER TABLE lane ADD COLUMN begun_wanted  INTEGER NOT NULL DEFAULT 0; -- tasks that the others want
ALTER TABLE lane ADD COLUMN turnaround_ms INTEGER NOT NULL DEFAULT 0; -- from lease to report, of late
ALTER TABLE lane ADD COLUMN run_ms        INTEGER NOT NULL DEFAULT 0;

-- Every open unit now has a position. One that wants no task is at minus a stamp, so that those
-- that have been out longest are found at once; or at 0, if no duplicate can help it. A unit of a
-- cancelled batch is `cancelled` if it had begun, and is otherwise left as it was.
UPDATE unit SET position = -1 - (id & 0xffffffff) WHERE state = 'open' AND position IS NULL;
UPDATE lane SET
    fresh_count = (SELECT count(*) FROM unit WHERE lane_id = lane.id AND position > 1 << 62),
    begun_wanted = (SELECT coalesce(sum(wanted), 0) FROM unit
                    WHERE lane_id = lane.id AND position BETWEEN 1 AND 1 << 62);

ALTER TABLE task ADD COLUMN leased_clock INTEGER NOT NULL DEFAULT 0;
ALTER TABLE task ADD COLUMN estimate_ms  INTEGER NOT NULL DEFAULT 0;
ALTER TABLE task ADD COLUMN is_late      INTEGER NOT NULL DEFAULT 0; -- a duplicate may be leased
UPDATE task SET leased_clock = (SELECT now_clock FROM project) WHERE state = 'leased';
UPDATE batch SET leased_count = leased.count
FROM (SELECT unit_id >> 32 AS batch_id, count(*) AS count FROM task WHERE state = 'leased'
      GROUP BY 1) AS leased
WHERE batch.id = leased.batch_id;

-- How many tasks it may hold.
ALTER TABLE device ADD COLUMN allowance INTEGER NOT NULL DEFAULT 4;
UPDATE device SET allowance = min(4 + agreed_count, 1024) WHERE agreed_count > 0;
