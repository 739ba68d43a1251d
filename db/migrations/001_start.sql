-- Columns that end in _ms are wall-clock times or durations. Those that end in _clock are on the
-- project's clock, which counts milliseconds only while the server runs: so downtime costs no
-- lease anything, and setting the machine's clock expires nothing.

CREATE TABLE project (
    id         INTEGER PRIMARY KEY CHECK (id = 1),
    root_key   BLOB NOT NULL,
    created_ms INTEGER NOT NULL,
    now_clock  INTEGER NOT NULL DEFAULT 0,
    last_stamp INTEGER NOT NULL DEFAULT 0 -- see schedule_stamp
) STRICT;

CREATE TABLE account (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    name       TEXT NOT NULL UNIQUE COLLATE NOCASE,
    created_ms INTEGER NOT NULL
) STRICT;

CREATE TABLE host (
    id              INTEGER PRIMARY KEY AUTOINCREMENT,
    account_id      INTEGER NOT NULL REFERENCES account,
    name            TEXT NOT NULL,
    joined_ms       INTEGER NOT NULL,
    -- As of its latest sync:
    seen_ms         INTEGER,
    version         TEXT NOT NULL DEFAULT '',
    network         TEXT NOT NULL DEFAULT '', -- its /24 or /48
    bundle_formats  INTEGER NOT NULL DEFAULT 0,
    sync_number     INTEGER NOT NULL DEFAULT 0,
    -- A sync renews all of a host's leases, so they share one end. NULL once that has passed.
    lease_end_clock INTEGER
) STRICT;
CREATE INDEX host_online ON host (lease_end_clock) WHERE lease_end_clock IS NOT NULL;

CREATE TABLE device (
    id           INTEGER PRIMARY KEY,
    host_id      INTEGER NOT NULL REFERENCES host,
    uuid         TEXT NOT NULL, -- or 'cpu'
    kind         TEXT NOT NULL,
    model        TEXT NOT NULL,
    machine      TEXT NOT NULL,
    arch         INTEGER NOT NULL,
    driver       INTEGER NOT NULL,
    memory_bytes INTEGER NOT NULL,
    is_present   INTEGER NOT NULL, -- in the host's latest sync
    agreed_count INTEGER NOT NULL DEFAULT 0,
    UNIQUE (host_id, uuid)
) STRICT;

CREATE TABLE token (
    sha256     BLOB PRIMARY KEY,
    role       TEXT NOT NULL, -- admin, host, or account (which may only add a host)
    account_id INTEGER NOT NULL REFERENCES account,
    host_id    INTEGER REFERENCES host,
    created_ms INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- A row appears only once the file is whole and on disk.
CREATE TABLE file (
    sha256     BLOB PRIMARY KEY,
    size_bytes INTEGER NOT NULL,
    stored_ms  INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- One version of an app. Going back to earlier content makes a new version with the old hash.
CREATE TABLE bundle (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    app          TEXT NOT NULL,
    version      INTEGER NOT NULL,
    sha256       BLOB NOT NULL,
    published_ms INTEGER NOT NULL,
    signature    BLOB NOT NULL,
    manifest     BLOB NOT NULL,
    UNIQUE (app, version)
) STRICT;
CREATE INDEX bundle_by_hash ON bundle (sha256);

CREATE TABLE bundle_file (
    bundle_id INTEGER NOT NULL REFERENCES bundle,
    sha256    BLOB NOT NULL REFERENCES file,
    PRIMARY KEY (bundle_id, sha256)
) STRICT, WITHOUT ROWID;

-- filling -> running -> done;  filling -> abandoned, and then it is deleted piece by piece.
CREATE TABLE batch (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    name         TEXT NOT NULL,
    account_id   INTEGER NOT NULL REFERENCES account,
    bundle_id    INTEGER NOT NULL REFERENCES bundle,
    state        TEXT NOT NULL,
    quorum       INTEGER NOT NULL,
    unit_count   INTEGER NOT NULL DEFAULT 0,
    valid_count  INTEGER NOT NULL DEFAULT 0,
    failed_count INTEGER NOT NULL DEFAULT 0,
    last_seq     INTEGER NOT NULL DEFAULT 0,
    filled_clock INTEGER NOT NULL, -- when its latest piece came
    opened_ms    INTEGER,          -- NULL while it is hidden
    done_ms      INTEGER,
    last_problem TEXT NOT NULL DEFAULT ''
) STRICT;
CREATE UNIQUE INDEX batch_by_name ON batch (name) WHERE opened_ms IS NOT NULL;
CREATE INDEX batch_by_state ON batch (state);

-- The units of a batch that need about the same memory, so that a device passes over all that
-- are too large for it in one step.
CREATE TABLE lane (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    batch_id     INTEGER NOT NULL REFERENCES batch,
    size_class   INTEGER NOT NULL,
    memory_bytes INTEGER NOT NULL, -- of its largest unit
    UNIQUE (batch_id, size_class)
) STRICT;

-- open -> valid | failed
CREATE TABLE unit (
    id       INTEGER PRIMARY KEY, -- batch id * 2^32 + its number in the batch, from 1
    lane_id  INTEGER NOT NULL,
    state    TEXT NOT NULL,
    wanted   INTEGER NOT NULL,    -- tasks still to lease
    -- Its place in the lane's queue, while it wants any: 2^62 + its number until its first lease,
    -- and then a new stamp each time that it is queued again. So begun units come first.
    position INTEGER,
    seq      INTEGER,             -- its latest event in the feed
    spec     TEXT NOT NULL        -- {"params": ..., "inputs": ...}
) STRICT;
CREATE INDEX unit_queue ON unit (lane_id, position) WHERE position IS NOT NULL;
CREATE INDEX unit_valid ON unit (id) WHERE state = 'valid';

CREATE TABLE unit_input (
    unit_id INTEGER NOT NULL REFERENCES unit ON DELETE CASCADE,
    sha256  BLOB NOT NULL REFERENCES file,
    PRIMARY KEY (unit_id, sha256)
) STRICT, WITHOUT ROWID;

-- leased -> reported -> agreed | disagreed
-- leased -> expired | returned | errored | cancelled;  expired -> leased | reported
CREATE TABLE task (
    id             INTEGER PRIMARY KEY, -- a stamp
    unit_id        INTEGER NOT NULL REFERENCES unit,
    host_id        INTEGER NOT NULL,
    device_id      INTEGER NOT NULL REFERENCES device,
    -- As they were when it was leased:
    account_id     INTEGER NOT NULL,
    network        TEXT NOT NULL,
    model          TEXT NOT NULL,
    arch           INTEGER NOT NULL,
    driver         INTEGER NOT NULL,
    sync_number    INTEGER NOT NULL,
    leased_ms      INTEGER NOT NULL,
    deadline_clock INTEGER NOT NULL,
    state          TEXT NOT NULL,
    ended_ms       INTEGER,
    run_ms         INTEGER, -- the host's word
    message        TEXT,    -- what went wrong; NULL if it was merely lost or given back
    outputs        BLOB     -- see common/outputs.h
) STRICT;
CREATE INDEX task_by_unit ON task (unit_id);
CREATE INDEX task_leased ON task (host_id) WHERE state = 'leased';

-- An output that this very task's host has uploaded, and that the server has hashed.
CREATE TABLE task_file (
    task_id INTEGER NOT NULL REFERENCES task,
    name    TEXT NOT NULL,
    sha256  BLOB NOT NULL REFERENCES file,
    PRIMARY KEY (task_id, name)
) STRICT, WITHOUT ROWID;

-- Two reports whose files must be read to tell whether they agree.
CREATE TABLE comparison (
    first_id   INTEGER NOT NULL REFERENCES task,
    second_id  INTEGER NOT NULL REFERENCES task,
    difference TEXT, -- NULL while it is pending, and '' if they agree
    PRIMARY KEY (first_id, second_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX comparison_pending ON comparison (first_id, second_id) WHERE difference IS NULL;

-- Rows are only ever added.
CREATE TABLE feed (
    batch_id INTEGER NOT NULL,
    seq      INTEGER NOT NULL,
    stamp    INTEGER NOT NULL, -- tells this event from one with the same seq before a restore
    event    TEXT NOT NULL,    -- valid or failed
    unit_id  INTEGER NOT NULL,
    task_id  INTEGER,          -- valid: the task whose outputs are the result
    reason   TEXT,             -- failed
    at_ms    INTEGER NOT NULL,
    PRIMARY KEY (batch_id, seq)
) STRICT, WITHOUT ROWID;
CREATE INDEX feed_failed ON feed (batch_id, seq) WHERE event = 'failed';
