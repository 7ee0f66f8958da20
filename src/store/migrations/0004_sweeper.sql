-- The replica that has the sweep's lease.
ALTER TABLE repos ADD COLUMN sweeper TEXT;
