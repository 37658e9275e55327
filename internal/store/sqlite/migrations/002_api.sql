-- +goose Up

CREATE INDEX applications_of_customers ON applications (id) WHERE deleted = 0 AND source IS NULL;

CREATE TABLE event_types (
    name       TEXT PRIMARY KEY,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    settings   TEXT NOT NULL,
    schemas    BLOB NOT NULL
) STRICT;

CREATE TABLE tokens (
    id         INTEGER PRIMARY KEY,
    hash       BLOB NOT NULL UNIQUE,
    scope      TEXT NOT NULL,
    expires_at INTEGER NOT NULL, -- 0 is never
    app_id     INTEGER NOT NULL, -- 0 but for a portal token
    session_id TEXT NOT NULL,
    settings   TEXT NOT NULL
) STRICT;
CREATE INDEX tokens_by_app ON tokens (app_id, id);
CREATE INDEX tokens_by_expiry ON tokens (expires_at) WHERE expires_at > 0;

-- Answers to calls that had an idempotency key, other than those that make a message.
CREATE TABLE answers (
    hash       BLOB PRIMARY KEY,
    expires_at INTEGER NOT NULL,
    answer     BLOB NOT NULL -- sealed
) STRICT;
CREATE INDEX answers_by_expiry ON answers (expires_at);
