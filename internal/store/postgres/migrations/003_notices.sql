-- +goose Up

ALTER TABLE belay.notices ADD COLUMN detail TEXT NOT NULL DEFAULT '';

-- The conditions that have been announced.
CREATE TABLE belay.alarms (
    app_id      BIGINT NOT NULL,
    endpoint_id BIGINT NOT NULL, -- 0 for a source's
    kind        TEXT NOT NULL,
    cleared_at  BIGINT NOT NULL, -- 0 while it is raised
    since       BIGINT NOT NULL,
    seen_at     BIGINT NOT NULL,
    PRIMARY KEY (app_id, endpoint_id, kind)
);

-- The rate limits of notices that are in use.
CREATE TABLE belay.quotas (
    name    TEXT PRIMARY KEY,
    ends_at BIGINT NOT NULL,
    used    BIGINT NOT NULL,
    omitted BIGINT NOT NULL
);
CREATE INDEX quotas_by_end ON belay.quotas (ends_at);

-- Mail that is yet to be sent.
CREATE TABLE belay.mails (
    id        BIGINT PRIMARY KEY,
    due_at    BIGINT NOT NULL DEFAULT 0,
    recipient TEXT NOT NULL,
    subject   TEXT NOT NULL,
    body      TEXT NOT NULL
);
CREATE INDEX mails_by_due ON belay.mails (due_at);
