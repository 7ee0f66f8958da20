-- The operator cancelled it, so it is not made again.
ALTER TABLE runs ADD COLUMN halted BIGINT NOT NULL DEFAULT 0;
-- When a worker first took it.
ALTER TABLE runs ADD COLUMN began_at BIGINT;

CREATE INDEX runs_in_order ON runs (created_at, sequence);
CREATE INDEX audit_in_order ON audit (at, position);

-- Outgoing webhooks that have not been taken yet. The body is made from the run's row.
CREATE TABLE deliveries (
    receiver TEXT NOT NULL,
    run TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    due_at BIGINT NOT NULL,
    attempts BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (receiver, run)
);
CREATE INDEX deliveries_due ON deliveries (receiver, due_at);
