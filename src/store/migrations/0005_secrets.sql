-- The sensitive values that runs on each state have shown. `data` is a sealed plan::Remembered.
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

-- Nothing says what existing environments have fetched, and their teardown must not fail for it.
INSERT INTO module_grants
SELECT DISTINCT repo, blob, '*' FROM environments JOIN blob_uses ON holder = address WHERE blob LIKE 'source/%';
