-- Leases and due times go by the view `clock`, which each dialect defines in its own way.
-- A SQLite store has one replica, named 'local'.

ALTER TABLE repos ADD COLUMN sweep_lease_until BIGINT NOT NULL DEFAULT 0;
ALTER TABLE repos ADD COLUMN sweep_ended_at BIGINT NOT NULL DEFAULT 0;

ALTER TABLE subjects ADD COLUMN replica TEXT NOT NULL DEFAULT 'local';
-- Since its last pass began, it has been woken by something other than its own runs.
ALTER TABLE subjects ADD COLUMN has_news BIGINT NOT NULL DEFAULT 1;
-- The pass under way is owed to its own runs alone.
ALTER TABLE subjects ADD COLUMN only_runs BIGINT NOT NULL DEFAULT 0;
-- When its last pass asked to be made again.
ALTER TABLE subjects ADD COLUMN timer_at BIGINT;
-- When its last pass ended. NULL once what it left has been collected.
ALTER TABLE subjects ADD COLUMN passed_at BIGINT;
-- When the sweep last woke it.
ALTER TABLE subjects ADD COLUMN visited_at BIGINT NOT NULL DEFAULT 0;
-- The commit whose statuses the pass under way is setting.
ALTER TABLE subjects ADD COLUMN posting_on TEXT;
UPDATE subjects SET passed_at = (SELECT now FROM clock);
CREATE INDEX subjects_resting ON subjects (is_open, passed_at);

ALTER TABLE runs ADD COLUMN replica TEXT NOT NULL DEFAULT 'local';
-- It may change a state.
ALTER TABLE runs ADD COLUMN writes BIGINT NOT NULL DEFAULT 0;
-- Its place in the round among subjects.
ALTER TABLE runs ADD COLUMN turn BIGINT NOT NULL DEFAULT 0;
-- It writes, and its replica has had leave to start the runner.
ALTER TABLE runs ADD COLUMN started BIGINT NOT NULL DEFAULT 0;
-- It writes, and its lease has run out.
ALTER TABLE runs ADD COLUMN silent BIGINT NOT NULL DEFAULT 0;
-- Given up on while silent, and its replica has not told how it ended.
ALTER TABLE runs ADD COLUMN abandoned BIGINT NOT NULL DEFAULT 0;
-- Its environment's `data` when it was abandoned.
ALTER TABLE runs ADD COLUMN last_record BYTEA;
UPDATE runs SET writes = 1 - is_plan, started = CASE WHEN status = 'queued' THEN 0 ELSE 1 - is_plan END;
-- Two runs of one subject on one state share a directory.
CREATE UNIQUE INDEX runs_one_at_a_time ON runs (subject, address) WHERE status = 'running';
CREATE INDEX runs_by_age ON runs (retired, created_at);

-- How far each running run has got.
CREATE TABLE progress (
    run TEXT PRIMARY KEY,
    data BYTEA NOT NULL
);

-- Orders the entries of one decision.
ALTER TABLE audit ADD COLUMN position BIGINT NOT NULL DEFAULT 0;

CREATE INDEX environments_of_keeper ON environments (keeper);
CREATE INDEX locks_of_repo ON locks (repo);
CREATE INDEX blobs_by_age ON blobs (keep_until);
