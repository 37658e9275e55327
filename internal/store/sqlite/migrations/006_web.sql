-- +goose Up

-- Sessions that were signed out of and sign-in links that were used, until they
-- would have expired.
CREATE TABLE ended_sessions (
    id         INTEGER PRIMARY KEY,
    expires_at INTEGER NOT NULL
) STRICT;
