-- +goose Up

CREATE INDEX applications_of_customers ON belay.applications (id) WHERE deleted = 0 AND source IS NULL;

CREATE TABLE belay.event_types (
    name       TEXT COLLATE "C" PRIMARY KEY, -- in byte order, as lists are
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    settings   TEXT NOT NULL,
    schemas    BYTEA NOT NULL
);

CREATE TABLE belay.tokens (
    id         BIGINT PRIMARY KEY,
    hash       BYTEA NOT NULL UNIQUE,
    scope      TEXT NOT NULL,
    expires_at BIGINT NOT NULL, -- 0 is never
    app_id     BIGINT NOT NULL, -- 0 but for a portal token
    session_id TEXT NOT NULL,
    settings   TEXT NOT NULL
);
CREATE INDEX tokens_by_app ON belay.tokens (app_id, id);
CREATE INDEX tokens_by_expiry ON belay.tokens (expires_at) WHERE expires_at > 0;

-- Answers to calls that had an idempotency key, other than those that make a message.
CREATE TABLE belay.answers (
    hash       BYTEA PRIMARY KEY,
    expires_at BIGINT NOT NULL,
    answer     BYTEA NOT NULL -- sealed
);
CREATE INDEX answers_by_expiry ON belay.answers (expires_at);
