-- The dashboard's sessions that have not been signed out.
CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    expires_at BIGINT NOT NULL
);
