-- +goose Up

-- In columns, times are microseconds since 1970 and durations are microseconds.
-- In JSON documents, times are RFC 3339 and durations are nanoseconds, but for
-- those of a signature scheme, which are text such as "5m". An id tells when its
-- row was made. A sealed value begins with a byte that names its format.

CREATE FUNCTION belay.clock() RETURNS BIGINT STABLE
    RETURN CAST(extract(epoch FROM statement_timestamp()) * 1000000 AS BIGINT);

-- Every version of Belay reads this first, so its shape never changes. Each
-- migration sets version, and one that older code cannot work with sets oldest.
CREATE TABLE belay.schema_version (
    version BIGINT NOT NULL,
    oldest  BIGINT NOT NULL
);
INSERT INTO belay.schema_version VALUES (1, 1);

CREATE TABLE belay.installation (
    key_check   BYTEA,                     -- sealed with the master key, to recognise it
    revision    BIGINT NOT NULL,           -- counts changes to applications
    starts      BIGINT NOT NULL,           -- gives each process its node number
    restored_to BIGINT NOT NULL DEFAULT 0, -- the time that the last restore went back to
    restored_at BIGINT NOT NULL DEFAULT 0, -- when that was first opened; 0 in a backup
    resumed_at  BIGINT NOT NULL DEFAULT 0  -- when delivery went on; the end of time until then
);
INSERT INTO belay.installation (key_check, revision, starts) VALUES (NULL, 0, floor(random() * 1024));

-- Written and emptied again to see whether writing works.
CREATE TABLE belay.probes (id BIGINT PRIMARY KEY);

-- A node's row is its lease on every shard that names it.
CREATE TABLE belay.nodes (
    id         BIGINT PRIMARY KEY,
    number     BIGINT NOT NULL UNIQUE, -- the low bits of the ids it makes
    name       TEXT NOT NULL,
    leaving    BOOLEAN NOT NULL DEFAULT false,
    expires_at TIMESTAMPTZ NOT NULL
);

CREATE TABLE belay.shards (
    shard   BIGINT PRIMARY KEY,
    node_id BIGINT,
    fence   BIGINT NOT NULL DEFAULT 0 -- grows with each new owner
);
INSERT INTO belay.shards (shard) SELECT generate_series(0, 255);

CREATE TABLE belay.applications (
    id         BIGINT PRIMARY KEY,
    uid        TEXT COLLATE "C" UNIQUE,
    revision   BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    deleted    BIGINT NOT NULL DEFAULT 0,
    settings   TEXT NOT NULL,
    source     BYTEA -- sealed; null for a customer
);
CREATE INDEX applications_by_revision ON belay.applications (revision);
CREATE INDEX applications_with_source ON belay.applications (id) WHERE source IS NOT NULL;
CREATE INDEX applications_of_customers ON belay.applications (id) WHERE deleted = 0 AND source IS NULL;
CREATE INDEX applications_deleted ON belay.applications (id) WHERE deleted = 1;

CREATE TABLE belay.endpoints (
    id          BIGINT PRIMARY KEY,
    app_id      BIGINT NOT NULL,
    uid         TEXT COLLATE "C",
    updated_at  BIGINT NOT NULL,
    deleted     BIGINT NOT NULL DEFAULT 0,
    disabled    BIGINT NOT NULL, -- repeats the setting, for lists to filter on
    url_id      BIGINT NOT NULL DEFAULT 0, -- 0 for pull
    settings    TEXT NOT NULL,
    credentials BYTEA, -- sealed; null once deleted
    UNIQUE (app_id, uid)
);
CREATE INDEX endpoints_by_app ON belay.endpoints (app_id, id);
CREATE INDEX endpoints_deleted ON belay.endpoints (id) WHERE deleted = 1;

-- Each URL that an endpoint has had, for as long as an attempt may refer to it.
CREATE TABLE belay.urls (
    id          BIGINT PRIMARY KEY,
    endpoint_id BIGINT NOT NULL,
    replaced_id BIGINT NOT NULL DEFAULT 0, -- made when another took its place, or 0
    url         BYTEA NOT NULL -- sealed
);
CREATE INDEX urls_by_endpoint ON belay.urls (endpoint_id);
CREATE INDEX urls_replaced ON belay.urls (id) WHERE replaced_id > 0;

CREATE TABLE belay.messages (
    id         BIGINT PRIMARY KEY,
    app_id     BIGINT NOT NULL,
    nonce      BIGINT NOT NULL,
    secret_id  BIGINT NOT NULL DEFAULT 0, -- the source's secret that verified it, or 0
    hold       BIGINT NOT NULL DEFAULT 0, -- 1 while held as perhaps forged, 2 once discarded
    erase_at   BIGINT NOT NULL, -- 0 leaves the payload to retention
    event_id   BYTEA NOT NULL,
    event_type BYTEA NOT NULL,
    action     BYTEA NOT NULL,
    options    TEXT NOT NULL
);
CREATE INDEX messages_by_app ON belay.messages (app_id, id);
CREATE INDEX messages_to_erase ON belay.messages (erase_at) WHERE erase_at > 0;
CREATE INDEX messages_held ON belay.messages (app_id, id) WHERE hold = 1;

CREATE TABLE belay.payloads (
    message_id BIGINT PRIMARY KEY,
    headers    BYTEA NOT NULL,
    query      BYTEA NOT NULL,
    body       BYTEA NOT NULL
);
-- The default compression is too slow for the commit path.
-- +goose StatementBegin
DO $$
BEGIN
    ALTER TABLE belay.payloads ALTER body SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    ALTER TABLE belay.payloads ALTER body SET STORAGE EXTERNAL;
END $$;
-- +goose StatementEnd

CREATE TABLE belay.dedupe_keys (
    message_id BIGINT NOT NULL,
    expires_id BIGINT NOT NULL, -- the first message id that may take the key again
    kind       BIGINT NOT NULL,
    hash       BYTEA PRIMARY KEY
);

-- Deliveries that are still owed. Nearly every row soon dies, so the table is
-- vacuumed by count rather than by share, at full speed, and without the
-- exclusive lock that shortening its file would take.
CREATE TABLE belay.pending (
    endpoint_id BIGINT NOT NULL,
    message_id  BIGINT NOT NULL,
    resend_id   BIGINT NOT NULL,
    app_id      BIGINT NOT NULL,
    due_at      BIGINT NOT NULL,
    attempts    BIGINT NOT NULL,
    size        BIGINT NOT NULL,
    failures    BIGINT NOT NULL DEFAULT 0, -- how much of the retry schedule is spent
    failed_at   BIGINT NOT NULL DEFAULT 0,
    planned_at  BIGINT NOT NULL DEFAULT 0, -- due_at as it was before it was moved
    lease_id    BIGINT NOT NULL DEFAULT 0, -- the attempt that a puller is making
    order_key   BIGINT NOT NULL DEFAULT 0,
    seq         BIGINT NOT NULL DEFAULT 0, -- its place among those with its key
    reason      TEXT NOT NULL DEFAULT '', -- if set, it becomes a dead letter when its turn comes
    PRIMARY KEY (endpoint_id, message_id, resend_id)
) WITH (
    autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000,
    autovacuum_analyze_scale_factor = 0, autovacuum_analyze_threshold = 5000,
    autovacuum_vacuum_cost_delay = 0, vacuum_index_cleanup = on, vacuum_truncate = false
);
CREATE INDEX pending_by_due ON belay.pending (endpoint_id, due_at, message_id);
CREATE INDEX pending_by_key ON belay.pending (endpoint_id, order_key, seq) WHERE order_key <> 0;

-- The ordering keys for which something waits, or that are blocked.
CREATE TABLE belay.order_keys (
    endpoint_id BIGINT NOT NULL,
    order_key   BIGINT NOT NULL,
    last_seq    BIGINT NOT NULL,
    blocked_by  BIGINT NOT NULL DEFAULT 0, -- the message whose dead letter blocks the key
    label       BYTEA NOT NULL,
    PRIMARY KEY (endpoint_id, order_key)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_truncate = false);
CREATE INDEX order_keys_blocked ON belay.order_keys (endpoint_id, blocked_by) WHERE blocked_by <> 0;

-- The endpoints whose last attempt failed.
CREATE TABLE belay.health (
    endpoint_id   BIGINT PRIMARY KEY,
    failing_since BIGINT NOT NULL,
    opened_at     BIGINT NOT NULL,
    probe_at      BIGINT NOT NULL,
    slowed_until  BIGINT NOT NULL
);

-- Deliveries that have ended. A row in pending takes precedence.
CREATE TABLE belay.deliveries (
    endpoint_id BIGINT NOT NULL,
    message_id  BIGINT NOT NULL,
    app_id      BIGINT NOT NULL,
    state       BIGINT NOT NULL,
    dead_id     BIGINT NOT NULL DEFAULT 0, -- made when it became a dead letter, or 0
    reason      TEXT NOT NULL, -- a code, perhaps followed by ": " and a detail
    PRIMARY KEY (endpoint_id, message_id)
);
CREATE INDEX deliveries_unsuccessful ON belay.deliveries (endpoint_id, state, message_id) WHERE state <> 1;
CREATE INDEX dead_letters ON belay.deliveries (dead_id) WHERE state = 2 AND dead_id > 0;
CREATE INDEX dead_letters_by_app ON belay.deliveries (app_id, dead_id) WHERE state = 2 AND dead_id > 0;
CREATE INDEX dead_letters_by_endpoint ON belay.deliveries (endpoint_id, dead_id) WHERE state = 2 AND dead_id > 0;

CREATE TABLE belay.attempts (
    message_id  BIGINT NOT NULL,
    id          BIGINT NOT NULL,
    endpoint_id BIGINT NOT NULL,
    app_id      BIGINT NOT NULL,
    manual      BIGINT NOT NULL,
    status      BIGINT NOT NULL,
    duration    BIGINT NOT NULL,
    url_id      BIGINT NOT NULL, -- 0 for pull
    response    BYTEA NOT NULL,
    PRIMARY KEY (message_id, id)
);
CREATE INDEX attempts_by_endpoint ON belay.attempts (endpoint_id, id);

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

-- The messages that have been sent again under the same event id.
CREATE TABLE belay.repeats (
    message_id BIGINT PRIMARY KEY,
    count      BIGINT NOT NULL,
    last_at    BIGINT NOT NULL
);

CREATE TABLE belay.tasks (
    id          BIGINT PRIMARY KEY,
    app_id      BIGINT NOT NULL,
    endpoint_id BIGINT NOT NULL,
    status      BIGINT NOT NULL,
    updated_at  BIGINT NOT NULL,
    position    BIGINT NOT NULL, -- the last message that it has looked at
    sent        BIGINT NOT NULL,
    settings    TEXT NOT NULL,
    error       TEXT NOT NULL
);
CREATE INDEX tasks_running ON belay.tasks (id) WHERE status = 0;
CREATE INDEX tasks_by_app ON belay.tasks (app_id, id);

-- What has happened and is yet to be announced.
CREATE TABLE belay.notices (
    id          BIGINT PRIMARY KEY,
    kind        TEXT NOT NULL,
    app_id      BIGINT NOT NULL,
    endpoint_id BIGINT NOT NULL,
    subject_id  BIGINT NOT NULL, -- a message or a task, or 0
    detail      TEXT NOT NULL DEFAULT ''
);

-- The latest requests that each source has refused.
CREATE TABLE belay.refusals (
    app_id  BIGINT NOT NULL,
    id      BIGINT NOT NULL,
    count   BIGINT NOT NULL, -- this one, and those like it that were not kept
    status  BIGINT NOT NULL,
    address TEXT NOT NULL,
    reason  TEXT NOT NULL,
    hint    TEXT NOT NULL,
    PRIMARY KEY (app_id, id)
);

-- Traffic by the minute and by the hour, for charts.
CREATE TABLE belay.rollups (
    span      BIGINT NOT NULL,
    at        BIGINT NOT NULL,
    app_id    BIGINT NOT NULL, -- 0 for all
    accepted  BIGINT NOT NULL,
    delivered BIGINT NOT NULL,
    failed    BIGINT NOT NULL,
    dead      BIGINT NOT NULL,
    latency0 BIGINT NOT NULL, latency1 BIGINT NOT NULL, latency2 BIGINT NOT NULL,
    latency3 BIGINT NOT NULL, latency4 BIGINT NOT NULL, latency5 BIGINT NOT NULL,
    latency6 BIGINT NOT NULL, latency7 BIGINT NOT NULL, latency8 BIGINT NOT NULL,
    latency9 BIGINT NOT NULL, latency10 BIGINT NOT NULL, latency11 BIGINT NOT NULL,
    PRIMARY KEY (span, at, app_id)
);

-- The conditions that have been announced.
CREATE TABLE belay.alerts (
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

-- Sessions that were signed out of and sign-in links that were used, until they
-- would have expired.
CREATE TABLE belay.ended_sessions (
    id         BIGINT PRIMARY KEY,
    expires_at BIGINT NOT NULL
);

-- When each of a source's secrets last verified an event.
CREATE TABLE belay.secret_uses (
    app_id    BIGINT NOT NULL,
    secret_id BIGINT NOT NULL,
    used_at   BIGINT NOT NULL,
    PRIMARY KEY (app_id, secret_id)
);

-- Who changed, revealed or replayed what.
CREATE TABLE belay.audit (
    id     BIGINT PRIMARY KEY,
    app_id BIGINT NOT NULL, -- 0 for the whole installation
    entry  TEXT NOT NULL
);
CREATE INDEX audit_by_app ON belay.audit (app_id, id);
