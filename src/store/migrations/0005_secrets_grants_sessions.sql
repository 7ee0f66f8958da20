-- The sensitive values that runs on each state have shown. `data` is encrypted JSON.
CREATE TABLE secrets (
    repo TEXT NOT NULL,
    address TEXT NOT NULL,
    changed_at BIGINT NOT NULL,
    data BYTEA NOT NULL,
    PRIMARY KEY (repo, address)
);

-- The private repositories that a run of each source has fetched as modules, in lower case.
CREATE TABLE module_grants (
    repo TEXT NOT NULL,
    source TEXT NOT NULL,
    module_repo TEXT NOT NULL,
    PRIMARY KEY (repo, source, module_repo)
);

-- Format 4 did not record what was fetched. Existing environments get '*', so that their teardown still works.
INSERT INTO module_grants
SELECT DISTINCT repo, blob, '*' FROM environments JOIN blob_uses ON holder = address WHERE blob LIKE 'source/%';

-- The dashboard's sessions that have not been signed out.
CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    expires_at BIGINT NOT NULL
);
