-- +goose Up

CREATE INDEX dead_letters_by_app ON belay.deliveries (app_id, dead_id) WHERE state = 2 AND dead_id > 0;
CREATE INDEX dead_letters_by_endpoint ON belay.deliveries (endpoint_id, dead_id) WHERE state = 2 AND dead_id > 0;
CREATE INDEX tasks_by_app ON belay.tasks (app_id, id);
