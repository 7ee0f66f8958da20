-- The keys that sign identity tokens.
CREATE TABLE signing_keys (
    id TEXT PRIMARY KEY,
    signs_from BIGINT NOT NULL,
    needed_until BIGINT NOT NULL DEFAULT 0,
    is_exported BIGINT NOT NULL DEFAULT 0,
    data BYTEA NOT NULL
);

-- The Kubernetes Jobs that may exist. A closed one only waits to be deleted from the cluster.
CREATE TABLE jobs (
    name TEXT PRIMARY KEY,
    namespace TEXT NOT NULL,
    run TEXT NOT NULL,
    -- The digest of what a pod must show: the Job's token, and once a pod has taken the work, that pod's own key.
    secret TEXT NOT NULL,
    -- The cluster has the Job and its Secret.
    is_made BIGINT NOT NULL DEFAULT 0,
    pod TEXT,
    has_begun BIGINT NOT NULL DEFAULT 0,
    -- 'returned' or 'lost'.
    ending TEXT,
    heard_at BIGINT NOT NULL,
    is_closed BIGINT NOT NULL DEFAULT 0
);
CREATE UNIQUE INDEX open_jobs ON jobs (run) WHERE is_closed = 0;

-- What an open Job is to do, and what its pod has sent.
CREATE TABLE job_parts (
    job TEXT NOT NULL,
    kind TEXT NOT NULL,
    position BIGINT NOT NULL,
    data BYTEA NOT NULL,
    PRIMARY KEY (job, kind, position)
);
