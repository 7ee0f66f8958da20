-- What the engine has shown of each root whose source does not say it all. `data` is encrypted JSON.
CREATE TABLE observed_roots (
    repo TEXT NOT NULL,
    place TEXT NOT NULL,
    version TEXT NOT NULL,
    -- The pull request whose code it is, or 0 for a branch's.
    origin BIGINT NOT NULL,
    is_ephemeral BIGINT NOT NULL,
    seen_at BIGINT NOT NULL,
    data BYTEA NOT NULL,
    PRIMARY KEY (repo, place, version, origin)
);

-- Until now a state's id was a digest of its backend settings as they were spelled. The existing records keep their
-- ids, and each gets its state's address when a pass first reads its project.
CREATE TABLE former_ids (
    id TEXT PRIMARY KEY,
    repo TEXT NOT NULL,
    address TEXT UNIQUE
);
INSERT INTO former_ids SELECT address, repo, NULL FROM environments;
