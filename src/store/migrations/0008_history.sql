-- Anyone can read it, without an account.
ALTER TABLE repos ADD COLUMN is_public BIGINT NOT NULL DEFAULT 0;

-- The plan that waits for a person's approval, as JSON, and since when.
ALTER TABLE subjects ADD COLUMN approval TEXT;
ALTER TABLE subjects ADD COLUMN approval_since BIGINT;

ALTER TABLE runs ADD COLUMN repo TEXT NOT NULL DEFAULT '';
-- It changes a standing environment, so it is kept for `keep_history`.
ALTER TABLE runs ADD COLUMN is_lasting BIGINT NOT NULL DEFAULT 0;
-- The person who cancelled it on the dashboard, as JSON.
ALTER TABLE runs ADD COLUMN halted_by TEXT;
UPDATE runs SET is_lasting = writes,
    repo = COALESCE((SELECT repo FROM repos WHERE substr(subject, 1, length(repos.repo) + 1) = repos.repo || '/'), '');
-- With the columns that lists filter by, so that a filter reads no row that it leaves out.
DROP INDEX runs_in_order;
CREATE INDEX runs_in_order ON runs (created_at, sequence, id, repo, subject, status);

-- The holder `history/<run>` keeps a run's log, and the plan that it applies, for as long as its row.
INSERT INTO blob_uses SELECT 'history/' || id, 'log/' || id FROM runs WHERE writes = 1;
INSERT INTO blob_uses SELECT 'history/' || id, 'log/' || plan FROM runs WHERE plan IS NOT NULL;
INSERT INTO blob_uses SELECT 'history/' || id, 'plan/' || plan FROM runs WHERE plan IS NOT NULL;

ALTER TABLE audit ADD COLUMN repo TEXT NOT NULL DEFAULT '';
-- The run that it started or cancelled, how that ended, and the run that made the plan.
ALTER TABLE audit ADD COLUMN run TEXT;
ALTER TABLE audit ADD COLUMN run_status TEXT;
ALTER TABLE audit ADD COLUMN plan_run TEXT;
UPDATE audit SET
    repo = COALESCE((SELECT repo FROM repos WHERE substr(subject, 1, length(repos.repo) + 1) = repos.repo || '/'), '');
-- A decision stores its runs just before its entries.
UPDATE audit SET run = (
    SELECT id FROM runs WHERE subject = audit.subject AND address = audit.address AND writes = 1
        AND created_at BETWEEN audit.at - 10000 AND audit.at
    ORDER BY created_at DESC LIMIT 1)
WHERE refusal IS NULL AND action IN ('apply', 'destroy', 'cleanup', 'unlock-state', 'restore', 'exec',
    'import', 'state-mv', 'state-rm');
UPDATE audit SET plan_run = (SELECT plan FROM runs WHERE id = audit.run) WHERE run IS NOT NULL;
CREATE INDEX audit_of_run ON audit (run);

-- The addresses in each environment's state, when that was last read. `data` is encrypted JSON.
CREATE TABLE resources (
    address TEXT PRIMARY KEY,
    data BYTEA NOT NULL
);

-- The search index, with a row for each finished run, or several for a large one. It is made again from the runs
-- wherever it is missing, and each database keeps the words in its own way.
CREATE TABLE search_runs (
    -- Rises with the run's `created_at`. `first` is the lowest of its run's.
    position BIGINT PRIMARY KEY,
    first BIGINT NOT NULL,
    run TEXT NOT NULL,
    repo TEXT NOT NULL,
    subject TEXT NOT NULL,
    address TEXT NOT NULL
);
CREATE INDEX search_runs_by_run ON search_runs (run);
