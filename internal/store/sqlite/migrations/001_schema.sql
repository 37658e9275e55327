-- +goose Up

-- In columns, times are microseconds since 1970 and durations are microseconds.
-- In JSON documents, times are RFC 3339 and durations are nanoseconds, but for
-- those of a signature scheme, which are text such as "5m". An id tells when its
-- row was made. A sealed value begins with a byte that names its format.

-- Every version of Belay reads this first, so its shape never changes. Each
-- migration sets version, and one that older code cannot work with sets oldest.
CREATE TABLE schema_version (
    version INTEGER NOT NULL,
    oldest  INTEGER NOT NULL
) STRICT;
INSERT INTO schema_version VALUES (1, 1);

CREATE TABLE installation (
    key_check   BLOB,                       -- sealed with the master key, to recognise it
    revision    INTEGER NOT NULL,           -- counts changes to applications
    starts      INTEGER NOT NULL,           -- gives each process its node number
    restored_to INTEGER NOT NULL DEFAULT 0, -- the time that the last restore went back to
    restored_at INTEGER NOT NULL DEFAULT 0, -- when that was first opened; 0 in a backup
    resumed_at  INTEGER NOT NULL DEFAULT 0  -- when delivery went on; the end of time until then
) STRICT;
INSERT INTO installation (key_check, revision, starts) VALUES (NULL, 0, abs(random() % 1024));

-- Written and emptied again to see whether writing works.
CREATE TABLE probes (id INTEGER PRIMARY KEY) STRICT;

CREATE TABLE applications (
    id         INTEGER PRIMARY KEY,
    uid        TEXT UNIQUE,
    revision   INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    deleted    INTEGER NOT NULL DEFAULT 0,
    settings   TEXT NOT NULL,
    source     BLOB -- sealed; null for a customer
) STRICT;
CREATE INDEX applications_by_revision ON applications (revision);
CREATE INDEX applications_with_source ON applications (id) WHERE source IS NOT NULL;
CREATE INDEX applications_of_customers ON applications (id) WHERE deleted = 0 AND source IS NULL;
CREATE INDEX applications_deleted ON applications (id) WHERE deleted = 1;

CREATE TABLE endpoints (
    id          INTEGER PRIMARY KEY,
    app_id      INTEGER NOT NULL,
    uid         TEXT,
    updated_at  INTEGER NOT NULL,
    deleted     INTEGER NOT NULL DEFAULT 0,
    disabled    INTEGER NOT NULL, -- repeats the setting, for lists to filter on
    url_id      INTEGER NOT NULL DEFAULT 0, -- 0 for pull
    settings    TEXT NOT NULL,
    credentials BLOB, -- sealed; null once deleted
    UNIQUE (app_id, uid)
) STRICT;
CREATE INDEX endpoints_by_app ON endpoints (app_id, id);
CREATE INDEX endpoints_deleted ON endpoints (id) WHERE deleted = 1;

-- Each URL that an endpoint has had, for as long as an attempt may refer to it.
CREATE TABLE urls (
    id          INTEGER PRIMARY KEY,
    endpoint_id INTEGER NOT NULL,
    replaced_id INTEGER NOT NULL DEFAULT 0, -- made when another took its place, or 0
    url         BLOB NOT NULL -- sealed
) STRICT;
CREATE INDEX urls_by_endpoint ON urls (endpoint_id);
CREATE INDEX urls_replaced ON urls (id) WHERE replaced_id > 0;

CREATE TABLE messages (
    id         INTEGER PRIMARY KEY,
    app_id     INTEGER NOT NULL,
    nonce      INTEGER NOT NULL,
    secret_id  INTEGER NOT NULL DEFAULT 0, -- the source's secret that verified it, or 0
    hold       INTEGER NOT NULL DEFAULT 0, -- 1 while held as perhaps forged, 2 once discarded
    event_id   BLOB NOT NULL,
    event_type BLOB NOT NULL,
    action     BLOB NOT NULL,
    options    TEXT NOT NULL,
    erase_at   INTEGER NOT NULL -- 0 leaves the payload to retention
) STRICT;
CREATE INDEX messages_by_app ON messages (app_id, id);
CREATE INDEX messages_to_erase ON messages (erase_at) WHERE erase_at > 0;
CREATE INDEX messages_held ON messages (app_id, id) WHERE hold = 1;

CREATE TABLE payloads (
    message_id INTEGER PRIMARY KEY,
    headers    BLOB NOT NULL,
    query      BLOB NOT NULL,
    body       BLOB NOT NULL
) STRICT;

CREATE TABLE dedupe_keys (
    hash       BLOB PRIMARY KEY,
    message_id INTEGER NOT NULL,
    expires_id INTEGER NOT NULL, -- the first message id that may take the key again
    kind       INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- Deliveries that are still owed.
CREATE TABLE pending (
    endpoint_id INTEGER NOT NULL,
    message_id  INTEGER NOT NULL,
    resend_id   INTEGER NOT NULL,
    app_id      INTEGER NOT NULL,
    due_at      INTEGER NOT NULL,
    attempts    INTEGER NOT NULL,
    size        INTEGER NOT NULL,
    failures    INTEGER NOT NULL DEFAULT 0, -- how much of the retry schedule is spent
    failed_at   INTEGER NOT NULL DEFAULT 0,
    planned_at  INTEGER NOT NULL DEFAULT 0, -- due_at as it was before it was moved
    lease_id    INTEGER NOT NULL DEFAULT 0, -- the attempt that a puller is making
    order_key   INTEGER NOT NULL DEFAULT 0,
    seq         INTEGER NOT NULL DEFAULT 0, -- its place among those with its key
    reason      TEXT NOT NULL DEFAULT '', -- if set, it becomes a dead letter when its turn comes
    PRIMARY KEY (endpoint_id, message_id, resend_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX pending_by_due ON pending (endpoint_id, due_at);
CREATE INDEX pending_by_key ON pending (endpoint_id, order_key, seq) WHERE order_key <> 0;

-- The ordering keys for which something waits, or that are blocked.
CREATE TABLE order_keys (
    endpoint_id INTEGER NOT NULL,
    order_key   INTEGER NOT NULL,
    last_seq    INTEGER NOT NULL,
    blocked_by  INTEGER NOT NULL DEFAULT 0, -- the message whose dead letter blocks the key
    label       BLOB NOT NULL,
    PRIMARY KEY (endpoint_id, order_key)
) STRICT, WITHOUT ROWID;
CREATE INDEX order_keys_blocked ON order_keys (endpoint_id, blocked_by) WHERE blocked_by <> 0;

-- The endpoints whose last attempt failed.
CREATE TABLE health (
    endpoint_id   INTEGER PRIMARY KEY,
    failing_since INTEGER NOT NULL,
    opened_at     INTEGER NOT NULL,
    probe_at      INTEGER NOT NULL,
    slowed_until  INTEGER NOT NULL
) STRICT;

-- Deliveries that have ended. A row in pending takes precedence.
CREATE TABLE deliveries (
    endpoint_id INTEGER NOT NULL,
    message_id  INTEGER NOT NULL,
    app_id      INTEGER NOT NULL,
    state       INTEGER NOT NULL,
    dead_id     INTEGER NOT NULL DEFAULT 0, -- made when it became a dead letter, or 0
    reason      TEXT NOT NULL, -- a code, perhaps followed by ": " and a detail
    PRIMARY KEY (endpoint_id, message_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX deliveries_unsuccessful ON deliveries (endpoint_id, state, message_id) WHERE state <> 1;
CREATE INDEX dead_letters ON deliveries (dead_id) WHERE state = 2 AND dead_id > 0;
CREATE INDEX dead_letters_by_app ON deliveries (app_id, dead_id) WHERE state = 2 AND dead_id > 0;
CREATE INDEX dead_letters_by_endpoint ON deliveries (endpoint_id, dead_id) WHERE state = 2 AND dead_id > 0;

CREATE TABLE attempts (
    message_id  INTEGER NOT NULL,
    id          INTEGER NOT NULL,
    endpoint_id INTEGER NOT NULL,
    app_id      INTEGER NOT NULL,
    manual      INTEGER NOT NULL,
    status      INTEGER NOT NULL,
    duration    INTEGER NOT NULL,
    url_id      INTEGER NOT NULL, -- 0 for pull
    response    BLOB NOT NULL,
    PRIMARY KEY (message_id, id)
) STRICT, WITHOUT ROWID;
CREATE INDEX attempts_by_endpoint ON attempts (endpoint_id, id);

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

-- The messages that have been sent again under the same event id.
CREATE TABLE repeats (
    message_id INTEGER PRIMARY KEY,
    count      INTEGER NOT NULL,
    last_at    INTEGER NOT NULL
) STRICT;

CREATE TABLE tasks (
    id          INTEGER PRIMARY KEY,
    app_id      INTEGER NOT NULL,
    endpoint_id INTEGER NOT NULL,
    status      INTEGER NOT NULL,
    updated_at  INTEGER NOT NULL,
    position    INTEGER NOT NULL, -- the last message that it has looked at
    sent        INTEGER NOT NULL,
    settings    TEXT NOT NULL,
    error       TEXT NOT NULL
) STRICT;
CREATE INDEX tasks_running ON tasks (id) WHERE status = 0;
CREATE INDEX tasks_by_app ON tasks (app_id, id);

-- What has happened and is yet to be announced.
CREATE TABLE notices (
    id          INTEGER PRIMARY KEY,
    kind        TEXT NOT NULL,
    app_id      INTEGER NOT NULL,
    endpoint_id INTEGER NOT NULL,
    subject_id  INTEGER NOT NULL, -- a message or a task, or 0
    detail      TEXT NOT NULL DEFAULT ''
) STRICT;

-- The latest requests that each source has refused.
CREATE TABLE refusals (
    app_id  INTEGER NOT NULL,
    id      INTEGER NOT NULL,
    count   INTEGER NOT NULL, -- this one, and those like it that were not kept
    status  INTEGER NOT NULL,
    address TEXT NOT NULL,
    reason  TEXT NOT NULL,
    hint    TEXT NOT NULL,
    PRIMARY KEY (app_id, id)
) STRICT, WITHOUT ROWID;

-- Traffic by the minute and by the hour, for charts.
CREATE TABLE rollups (
    span      INTEGER NOT NULL,
    at        INTEGER NOT NULL,
    app_id    INTEGER NOT NULL, -- 0 for all
    accepted  INTEGER NOT NULL,
    delivered INTEGER NOT NULL,
    failed    INTEGER NOT NULL,
    dead      INTEGER NOT NULL,
    latency0 INTEGER NOT NULL, latency1 INTEGER NOT NULL, latency2 INTEGER NOT NULL,
    latency3 INTEGER NOT NULL, latency4 INTEGER NOT NULL, latency5 INTEGER NOT NULL,
    latency6 INTEGER NOT NULL, latency7 INTEGER NOT NULL, latency8 INTEGER NOT NULL,
    latency9 INTEGER NOT NULL, latency10 INTEGER NOT NULL, latency11 INTEGER NOT NULL,
    PRIMARY KEY (span, at, app_id)
) STRICT, WITHOUT ROWID;

-- The conditions that have been announced.
CREATE TABLE alerts (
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

-- Sessions that were signed out of and sign-in links that were used, until they
-- would have expired.
CREATE TABLE ended_sessions (
    id         INTEGER PRIMARY KEY,
    expires_at INTEGER NOT NULL
) STRICT;

-- When each of a source's secrets last verified an event.
CREATE TABLE secret_uses (
    app_id    INTEGER NOT NULL,
    secret_id INTEGER NOT NULL,
    used_at   INTEGER NOT NULL,
    PRIMARY KEY (app_id, secret_id)
) STRICT, WITHOUT ROWID;

-- Who changed, revealed or replayed what.
CREATE TABLE audit (
    id     INTEGER PRIMARY KEY,
    app_id INTEGER NOT NULL, -- 0 for the whole installation
    entry  TEXT NOT NULL
) STRICT;
CREATE INDEX audit_by_app ON audit (app_id, id);
