-- +goose Up

-- How far each source has been compared with its provider's log.
CREATE TABLE belay.reconciliations (
    app_id          BIGINT PRIMARY KEY,
    requests        BIGINT NOT NULL DEFAULT 0, -- counts the runs asked for
    requested_since BIGINT NOT NULL DEFAULT 0,
    answered        BIGINT NOT NULL DEFAULT 0, -- the last request whose run has finished
    progress        TEXT NOT NULL DEFAULT '{}'
);

-- Events that a provider has listed and that have not arrived.
CREATE TABLE belay.gaps (
    hash       BYTEA PRIMARY KEY, -- the dedupe key that it will take
    app_id     BIGINT NOT NULL,
    event_at   BIGINT NOT NULL,
    seq        BIGINT NOT NULL,
    asked      BIGINT NOT NULL DEFAULT 0,
    asks       BIGINT NOT NULL DEFAULT 0,
    due_at     BIGINT NOT NULL DEFAULT 0,
    expires_at BIGINT NOT NULL,
    event_id   BYTEA NOT NULL,
    event_type BYTEA NOT NULL,
    handle     BYTEA NOT NULL, -- what the provider redelivers it by
    body       BYTEA NOT NULL  -- or else the event itself
);
CREATE INDEX gaps_in_order ON belay.gaps (app_id, event_at, seq);
CREATE INDEX gaps_by_expiry ON belay.gaps (expires_at);
