-- +goose Up

-- How far each source has been compared with its provider's log.
CREATE TABLE reconciliations (
    app_id          INTEGER PRIMARY KEY,
    requests        INTEGER NOT NULL DEFAULT 0, -- counts the runs asked for
    requested_since INTEGER NOT NULL DEFAULT 0,
    answered        INTEGER NOT NULL DEFAULT 0, -- the last request whose run has finished
    progress        TEXT NOT NULL DEFAULT '{}'
) STRICT;

-- Events that a provider has listed and that have not arrived.
CREATE TABLE gaps (
    hash       BLOB PRIMARY KEY, -- the dedupe key that it will take
    app_id     INTEGER NOT NULL,
    event_at   INTEGER NOT NULL,
    seq        INTEGER NOT NULL,
    asked      INTEGER NOT NULL DEFAULT 0,
    asks       INTEGER NOT NULL DEFAULT 0,
    due_at     INTEGER NOT NULL DEFAULT 0,
    expires_at INTEGER NOT NULL,
    event_id   BLOB NOT NULL,
    event_type BLOB NOT NULL,
    handle     BLOB NOT NULL, -- what the provider redelivers it by
    body       BLOB NOT NULL  -- or else the event itself
) STRICT;
CREATE INDEX gaps_in_order ON gaps (app_id, event_at, seq);
CREATE INDEX gaps_by_expiry ON gaps (expires_at);
