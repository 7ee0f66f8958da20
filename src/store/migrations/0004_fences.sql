-- The replica that has the sweep's lease.
ALTER TABLE repos ADD COLUMN sweeper TEXT;
-- An apply whose plan went stale. It gets no further leave to start, but one that has started goes on.
ALTER TABLE runs ADD COLUMN withdrawn BIGINT NOT NULL DEFAULT 0;
