-- +goose Up

ALTER TABLE notices ADD COLUMN detail TEXT NOT NULL DEFAULT '';

-- The conditions that have been announced.
CREATE TABLE alarms (
    app_id      INTEGER NOT NULL,
    endpoint_id INTEGER NOT NULL, -- 0 for a source's
    kind        TEXT NOT NULL,
    cleared_at  INTEGER NOT NULL, -- 0 while it is raised
    since       INTEGER NOT NULL,
    seen_at     INTEGER NOT NULL,
    PRIMARY KEY (app_id, endpoint_id, kind)
) STRICT, WITHOUT ROWID;

-- The rate limits of notices that are in use.
CREATE TABLE quotas (
    name    TEXT PRIMARY KEY,
    ends_at INTEGER NOT NULL,
    used    INTEGER NOT NULL,
    omitted INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX quotas_by_end ON quotas (ends_at);

-- Mail that is yet to be sent.
CREATE TABLE mails (
    id        INTEGER PRIMARY KEY,
    due_at    INTEGER NOT NULL DEFAULT 0,
    recipient TEXT NOT NULL,
    subject   TEXT NOT NULL,
    body      TEXT NOT NULL
) STRICT;
CREATE INDEX mails_by_due ON mails (due_at);
