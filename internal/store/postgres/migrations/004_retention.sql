-- +goose Up

CREATE INDEX applications_deleted ON belay.applications (id) WHERE deleted = 1;
CREATE INDEX endpoints_deleted ON belay.endpoints (id) WHERE deleted = 1;
