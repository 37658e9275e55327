-- +goose Up

-- 1 while a message is held as perhaps forged, and 2 once it has been discarded.
ALTER TABLE belay.messages ADD COLUMN hold BIGINT NOT NULL DEFAULT 0;
CREATE INDEX messages_held ON belay.messages (app_id, id) WHERE hold = 1;

-- When each of a source's secrets last verified an event.
CREATE TABLE belay.secret_uses (
    app_id    BIGINT NOT NULL,
    secret_id BIGINT NOT NULL,
    used_at   BIGINT NOT NULL,
    PRIMARY KEY (app_id, secret_id)
);
