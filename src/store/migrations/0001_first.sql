-- Only TEXT, BIGINT and BYTEA are used, so that the schema fits PostgreSQL too. Times are
-- milliseconds since 1970. A `data` or `memory` column is sealed JSON of a type in src/model; the
-- columns beside it are copies for queries.

CREATE TABLE repos (
    repo TEXT PRIMARY KEY,
    forge TEXT NOT NULL,
    forge_id BIGINT NOT NULL,
    path TEXT NOT NULL,
    known_since BIGINT NOT NULL,
    swept_at BIGINT,
    -- The default branch's last valid furrow.yaml.
    projects_file BYTEA
);

CREATE TABLE subjects (
    subject TEXT PRIMARY KEY,
    repo TEXT NOT NULL,
    due_at BIGINT,
    -- Lower goes first.
    priority BIGINT NOT NULL DEFAULT 0,
    lease_until BIGINT,
    fence BIGINT NOT NULL DEFAULT 0,
    failures BIGINT NOT NULL DEFAULT 0,
    is_open BIGINT NOT NULL DEFAULT 0,
    -- It cannot go on until some other environment or lock changes.
    is_blocked BIGINT NOT NULL DEFAULT 0,
    base_branch TEXT,
    head_branch TEXT,
    issue BIGINT,
    memory BYTEA
);
CREATE INDEX subjects_due ON subjects (due_at);
CREATE INDEX subjects_leased ON subjects (lease_until);
CREATE INDEX subjects_open ON subjects (repo, is_open);

-- A row without data is a comment that a webhook announced and no pass has read yet.
CREATE TABLE orders (
    subject TEXT NOT NULL,
    comment BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    answered BIGINT NOT NULL DEFAULT 0,
    data BYTEA,
    PRIMARY KEY (subject, comment)
);

CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    subject TEXT NOT NULL,
    sequence BIGINT NOT NULL,
    address TEXT NOT NULL,
    is_plan BIGINT NOT NULL,
    -- The plan that an apply runs. Being unique, it runs once.
    plan TEXT UNIQUE,
    -- queued, running or finished
    status TEXT NOT NULL,
    priority BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    lease_until BIGINT,
    claims BIGINT NOT NULL DEFAULT 0,
    by_operator BIGINT NOT NULL DEFAULT 0,
    cancelled BIGINT NOT NULL DEFAULT 0,
    retired BIGINT NOT NULL DEFAULT 0,
    data BYTEA NOT NULL
);
CREATE INDEX runs_of_subject ON runs (subject, retired);
CREATE INDEX runs_on_state ON runs (address, retired);
CREATE INDEX runs_by_status ON runs (status, subject);

CREATE TABLE environments (
    address TEXT PRIMARY KEY,
    repo TEXT NOT NULL,
    -- The subject that looks after it.
    keeper TEXT,
    -- Live and ephemeral, so it counts towards max_environments.
    counted BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    data BYTEA NOT NULL
);
CREATE INDEX environments_of_repo ON environments (repo);

CREATE TABLE locks (
    address TEXT PRIMARY KEY,
    repo TEXT NOT NULL,
    pull BIGINT NOT NULL,
    since BIGINT NOT NULL
);

-- The outbox. A sent message keeps its key, and loses its data.
CREATE TABLE messages (
    subject TEXT NOT NULL,
    key TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    position BIGINT NOT NULL,
    data BYTEA,
    PRIMARY KEY (subject, key)
);

-- What each open pull request wants its head's statuses to say.
CREATE TABLE wanted_statuses (
    subject TEXT NOT NULL,
    context TEXT NOT NULL,
    repo TEXT NOT NULL,
    commit_id TEXT NOT NULL,
    signal TEXT NOT NULL,
    PRIMARY KEY (subject, context)
);
CREATE INDEX wanted_on_commit ON wanted_statuses (repo, commit_id);

CREATE TABLE posted_statuses (
    repo TEXT NOT NULL,
    commit_id TEXT NOT NULL,
    context TEXT NOT NULL,
    subject TEXT NOT NULL,
    signal TEXT NOT NULL,
    PRIMARY KEY (repo, commit_id, context)
);
CREATE INDEX posted_by_subject ON posted_statuses (subject);

CREATE TABLE audit (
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
    refusal TEXT
);

-- Compressed, then sealed. A blob goes once keep_until has passed and nothing uses it.
CREATE TABLE blobs (
    id TEXT PRIMARY KEY,
    keep_until BIGINT NOT NULL,
    data BYTEA NOT NULL
);

-- A holder is a run's id or an environment's address.
CREATE TABLE blob_uses (
    holder TEXT NOT NULL,
    blob TEXT NOT NULL,
    PRIMARY KEY (holder, blob)
);
CREATE INDEX uses_of_blob ON blob_uses (blob);
