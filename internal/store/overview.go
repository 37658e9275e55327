package store

import (
	"context"
	"errors"

	"github.com/belay/belay/internal/model"
)

// Outstanding counts what has yet to reach an endpoint or, if that is zero, any.
func (s session) Outstanding(ctx context.Context, endpoint model.ID) (o model.Outstanding, _ error) {
	waiting, dead := `CAST($1 AS BIGINT) = 0`, `state = 2 AND dead_id > 0 ORDER BY dead_id`
	if endpoint != 0 {
		// Given state = 2, PostgreSQL may walk the primary key through every success.
		waiting, dead = `endpoint_id = $1 ORDER BY message_id`, `endpoint_id = $1 AND state <> 1 AND state BETWEEN 2 AND 2 ORDER BY state, message_id`
	}
	// With a limit that it cannot see, PostgreSQL reads an index in order and sorts nothing.
	err := s.row(ctx, `SELECT (SELECT count(*) FROM (SELECT 1 FROM belay.pending WHERE `+waiting+` LIMIT (SELECT CAST($2 AS BIGINT))) waiting),
		(SELECT count(*) FROM (SELECT 1 FROM belay.deliveries WHERE `+dead+` LIMIT (SELECT CAST($2 AS BIGINT))) dead)`, endpoint, model.MaxCount).Scan(&o.Waiting, &o.Dead)
	return o, err
}

// LoadPayloadStart gives a message its payload with at most limit bytes of the
// body, unless it has been erased, and returns the size of the whole body.
func (s session) LoadPayloadStart(ctx context.Context, m *model.Message, limit int) (size int64, _ error) {
	var headers string
	var p model.Payload
	err := s.row(ctx, `SELECT headers, query, substr(body, 1, $2), length(body) FROM belay.payloads WHERE message_id = $1`,
		m.ID, limit).Scan(&headers, &p.Query, &p.Body, &size)
	if errors.Is(err, ErrNotFound) {
		return 0, nil
	} else if err == nil {
		p.Headers, m.Payload = model.Headers(headers), &p
	}
	return size, err
}
