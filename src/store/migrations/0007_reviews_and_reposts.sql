-- Earlier versions skipped reviews, and comments that only looked edited. Those that they skipped stay skipped.
ALTER TABLE repos ADD COLUMN skipped_until BIGINT NOT NULL DEFAULT 0;
UPDATE repos SET skipped_until = (SELECT now FROM clock);

-- When to post a status again, because the forge may have lost it or may yet take an older post.
ALTER TABLE posted_statuses ADD COLUMN repost_at BIGINT;
