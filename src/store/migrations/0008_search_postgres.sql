ALTER TABLE search_runs ADD COLUMN words TSVECTOR NOT NULL;
CREATE INDEX search_words ON search_runs USING GIN (words);
