-- The tables of format 4, the oldest that is supported.
--
-- Only TEXT, BIGINT and BYTEA are used, so that the schema fits both SQLite and PostgreSQL. Times are milliseconds
-- since 1970. Leases and due times go by the view `clock`, which each database defines in a file of its own.
-- A `data` or `memory` column is encrypted JSON; the columns beside it are copies for queries. An `address` is a
-- state id. A SQLite store has one replica, named 'local'.

CREATE TABLE IF NOT EXISTS repos (
    repo TEXT PRIMARY KEY,
    forge TEXT NOT NULL,
    forge_id BIGINT NOT NULL,
    path TEXT NOT NULL,
    known_since BIGINT NOT NULL,
    swept_at BIGINT,
    -- The default branch's last valid furrow.yaml.
    projects_file BYTEA,
    sweep_lease_until BIGINT NOT NULL DEFAULT 0,
    sweep_ended_at BIGINT NOT NULL DEFAULT 0,
    -- The replica that has the sweep's lease.
    sweeper TEXT
);

CREATE TABLE IF NOT EXISTS subjects (
    subject TEXT PRIMARY KEY,
    repo TEXT NOT NULL,
    due_at BIGINT,
    -- Lower goes first.
    priority BIGINT NOT NULL DEFAULT 0,
    lease_until BIGINT,
    -- Fencing token: rises with each claim.
    fence BIGINT NOT NULL DEFAULT 0,
    failures BIGINT NOT NULL DEFAULT 0,
    is_open BIGINT NOT NULL DEFAULT 0,
    -- It cannot go on until some other environment or lock changes.
    is_blocked BIGINT NOT NULL DEFAULT 0,
    base_branch TEXT,
    head_branch TEXT,
    issue BIGINT,
    memory BYTEA,
    replica TEXT NOT NULL DEFAULT 'local',
    -- Since its last pass began, it has been woken by something other than its own runs.
    has_news BIGINT NOT NULL DEFAULT 1,
    -- Only its own runs caused the pass that is under way.
    only_runs BIGINT NOT NULL DEFAULT 0,
    -- The time at which its last pass asked to be made again.
    timer_at BIGINT,
    -- When its last pass ended. NULL once its history has been deleted.
    passed_at BIGINT,
    -- When the sweep last woke it.
    visited_at BIGINT NOT NULL DEFAULT 0,
    -- The commit whose statuses the pass under way is setting.
    posting_on TEXT
);
CREATE INDEX IF NOT EXISTS subjects_due ON subjects (due_at);
CREATE INDEX IF NOT EXISTS subjects_leased ON subjects (lease_until);
CREATE INDEX IF NOT EXISTS subjects_open ON subjects (repo, is_open);
CREATE INDEX IF NOT EXISTS subjects_resting ON subjects (is_open, passed_at);

-- Commands from comments. A row without data is a comment that a webhook announced and no pass has read yet.
CREATE TABLE IF NOT EXISTS orders (
    subject TEXT NOT NULL,
    comment BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    answered BIGINT NOT NULL DEFAULT 0,
    data BYTEA,
    PRIMARY KEY (subject, comment)
);

CREATE TABLE IF NOT EXISTS runs (
    id TEXT PRIMARY KEY,
    subject TEXT NOT NULL,
    sequence BIGINT NOT NULL,
    address TEXT NOT NULL,
    is_plan BIGINT NOT NULL,
    -- The plan that an apply runs. Unique, so that no plan is applied twice.
    plan TEXT UNIQUE,
    -- queued, running or finished
    status TEXT NOT NULL,
    priority BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    lease_until BIGINT,
    -- Fencing token: rises with each claim.
    claims BIGINT NOT NULL DEFAULT 0,
    by_operator BIGINT NOT NULL DEFAULT 0,
    cancelled BIGINT NOT NULL DEFAULT 0,
    -- No report needs it any more, so it is only history.
    retired BIGINT NOT NULL DEFAULT 0,
    data BYTEA NOT NULL,
    replica TEXT NOT NULL DEFAULT 'local',
    -- It may change a state.
    writes BIGINT NOT NULL DEFAULT 0,
    -- Its place in the round robin between subjects.
    turn BIGINT NOT NULL DEFAULT 0,
    -- It writes, and its replica has had permission to start the runner.
    started BIGINT NOT NULL DEFAULT 0,
    -- It writes, and its replica is unreachable: the lease has expired.
    silent BIGINT NOT NULL DEFAULT 0,
    -- Given up on while its replica was unreachable, and that replica has not reported its result yet.
    abandoned BIGINT NOT NULL DEFAULT 0,
    -- Its environment's `data` when it was abandoned.
    last_record BYTEA,
    -- The operator cancelled it, so it is not retried.
    halted BIGINT NOT NULL DEFAULT 0,
    -- When a worker first claimed it.
    began_at BIGINT,
    -- An apply whose plan went stale. It may not start any more, but one that has started goes on.
    withdrawn BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX IF NOT EXISTS runs_of_subject ON runs (subject, retired);
CREATE INDEX IF NOT EXISTS runs_on_state ON runs (address, retired);
CREATE INDEX IF NOT EXISTS runs_by_status ON runs (status, subject);
CREATE INDEX IF NOT EXISTS runs_by_age ON runs (retired, created_at);
CREATE INDEX IF NOT EXISTS runs_in_order ON runs (created_at, sequence);
-- Two runs of one subject on one state would share a directory.
CREATE UNIQUE INDEX IF NOT EXISTS runs_one_at_a_time ON runs (subject, address) WHERE status = 'running';

-- How far each running run has got.
CREATE TABLE IF NOT EXISTS progress (
    run TEXT PRIMARY KEY,
    data BYTEA NOT NULL
);

CREATE TABLE IF NOT EXISTS environments (
    address TEXT PRIMARY KEY,
    repo TEXT NOT NULL,
    -- The subject that owns it.
    keeper TEXT,
    -- Live and ephemeral, so it counts towards max_environments.
    counted BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    data BYTEA NOT NULL
);
CREATE INDEX IF NOT EXISTS environments_of_repo ON environments (repo);
CREATE INDEX IF NOT EXISTS environments_of_keeper ON environments (keeper);

CREATE TABLE IF NOT EXISTS locks (
    address TEXT PRIMARY KEY,
    repo TEXT NOT NULL,
    pull BIGINT NOT NULL,
    since BIGINT NOT NULL
);
CREATE INDEX IF NOT EXISTS locks_of_repo ON locks (repo);

-- The outbox. A sent message keeps its key, and loses its data.
CREATE TABLE IF NOT EXISTS messages (
    subject TEXT NOT NULL,
    key TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    position BIGINT NOT NULL,
    data BYTEA,
    PRIMARY KEY (subject, key)
);

-- What each open pull request wants its head's statuses to say.
CREATE TABLE IF NOT EXISTS wanted_statuses (
    subject TEXT NOT NULL,
    context TEXT NOT NULL,
    repo TEXT NOT NULL,
    commit_id TEXT NOT NULL,
    signal TEXT NOT NULL,
    PRIMARY KEY (subject, context)
);
CREATE INDEX IF NOT EXISTS wanted_on_commit ON wanted_statuses (repo, commit_id);

CREATE TABLE IF NOT EXISTS posted_statuses (
    repo TEXT NOT NULL,
    commit_id TEXT NOT NULL,
    context TEXT NOT NULL,
    subject TEXT NOT NULL,
    signal TEXT NOT NULL,
    PRIMARY KEY (repo, commit_id, context)
);
CREATE INDEX IF NOT EXISTS posted_by_subject ON posted_statuses (subject);

CREATE TABLE IF NOT EXISTS audit (
    key TEXT PRIMARY KEY,
    at BIGINT NOT NULL,
    subject TEXT NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    project TEXT,
    address TEXT,
    plan_id TEXT,
    commit_id TEXT,
    -- NULL if it was allowed.
    refusal TEXT,
    -- Orders the entries of one decision.
    position BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX IF NOT EXISTS audit_in_order ON audit (at, position);

-- Compressed, then encrypted. A blob is deleted once keep_until has passed and nothing uses it.
CREATE TABLE IF NOT EXISTS blobs (
    id TEXT PRIMARY KEY,
    keep_until BIGINT NOT NULL,
    data BYTEA NOT NULL
);
CREATE INDEX IF NOT EXISTS blobs_by_age ON blobs (keep_until);

-- A holder is a run's id or an environment's state id.
CREATE TABLE IF NOT EXISTS blob_uses (
    holder TEXT NOT NULL,
    blob TEXT NOT NULL,
    PRIMARY KEY (holder, blob)
);
CREATE INDEX IF NOT EXISTS uses_of_blob ON blob_uses (blob);

-- Outgoing webhooks that have not been delivered yet. The body is made from the run's row.
CREATE TABLE IF NOT EXISTS deliveries (
    receiver TEXT NOT NULL,
    run TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    due_at BIGINT NOT NULL,
    attempts BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (receiver, run)
);
CREATE INDEX IF NOT EXISTS deliveries_due ON deliveries (receiver, due_at);
