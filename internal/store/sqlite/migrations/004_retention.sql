-- +goose Up

CREATE INDEX applications_deleted ON applications (id) WHERE deleted = 1;
CREATE INDEX endpoints_deleted ON endpoints (id) WHERE deleted = 1;
