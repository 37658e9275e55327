-- +goose Up

-- Sessions that were signed out of and sign-in links that were used, until they
-- would have expired.
CREATE TABLE belay.ended_sessions (
    id         BIGINT PRIMARY KEY,
    expires_at BIGINT NOT NULL
);
