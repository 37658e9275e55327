-- +goose Up

-- 1 while a message is held as perhaps forged, and 2 once it has been discarded.
ALTER TABLE messages ADD COLUMN hold INTEGER NOT NULL DEFAULT 0;
CREATE INDEX messages_held ON messages (app_id, id) WHERE hold = 1;

-- When each of a source's secrets last verified an event.
CREATE TABLE secret_uses (
    app_id    INTEGER NOT NULL,
    secret_id INTEGER NOT NULL,
    used_at   INTEGER NOT NULL,
    PRIMARY KEY (app_id, secret_id)
) STRICT, WITHOUT ROWID;
