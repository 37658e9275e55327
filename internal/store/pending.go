package store

import (
	"context"
	"time"

	"github.com/belay/belay/internal/model"
)

// A Backlog says that an endpoint is owed deliveries, and when the first is due.
type Backlog struct {
	AppID      model.ID
	EndpointID model.ID
	DueAt      time.Time
}

// Backlogs returns every endpoint that is owed anything. It hops from one
// endpoint to the next in the index, so the length of a backlog costs nothing.
func (s session) Backlogs(ctx context.Context) ([]Backlog, error) {
	return collect(ctx, s, func(row scanner) (b Backlog, err error) {
		var dueAt int64
		err = row.Scan(&b.AppID, &b.EndpointID, &dueAt)
		b.DueAt = fromMicros(dueAt)
		return b, err
	}, `WITH RECURSIVE owed (id) AS (
			SELECT min(endpoint_id) FROM belay.pending
			UNION ALL
			SELECT (SELECT min(endpoint_id) FROM belay.pending WHERE endpoint_id > owed.id) FROM owed WHERE id IS NOT NULL
		)
		SELECT (SELECT app_id FROM belay.endpoints WHERE id = owed.id), id,
			(SELECT min(due_at) FROM belay.pending WHERE endpoint_id = owed.id)
		FROM owed WHERE id IS NOT NULL`)
}

// Pending returns the first deliveries that an endpoint is owed, in the order
// they fall due.
func (s session) Pending(ctx context.Context, endpoint model.ID, limit int) ([]model.Delivery, error) {
	return collect(ctx, s, func(row scanner) (model.Delivery, error) {
		d := model.Delivery{DeliveryID: model.DeliveryID{EndpointID: endpoint}}
		var dueAt int64
		err := row.Scan(&d.MessageID, &d.ResendID, &d.AppID, &dueAt, &d.Attempts, &d.Size)
		d.DueAt = fromMicros(dueAt)
		return d, err
	}, `SELECT message_id, resend_id, app_id, due_at, attempts, size FROM belay.pending
		WHERE endpoint_id = $1 ORDER BY due_at, message_id LIMIT $2`, endpoint, limit)
}

// CountPending returns how many deliveries an endpoint is owed.
func (s session) CountPending(ctx context.Context, endpoint model.ID) (int, error) {
	return scanValue[int](s.row(ctx, `SELECT count(*) FROM belay.pending WHERE endpoint_id = $1`, endpoint))
}

// Resend owes an endpoint one more attempt at a message, now. Any scheduled
// delivery of it goes on, unless that attempt succeeds. If the payload has been
// erased, the error is ErrNotFound.
func (c *Change) Resend(ctx context.Context, e *model.Endpoint, message model.ID) error {
	var attempts, size int64
	err := c.row(ctx, `SELECT length(headers) + length(query) + length(body),
			(SELECT count(*) FROM belay.attempts WHERE message_id = $1 AND endpoint_id + 0 = $2)
		FROM belay.payloads WHERE message_id = $1`, message, e.ID).Scan(&size, &attempts)
	if err != nil {
		return err
	}
	c.owed = append(c.owed, Backlog{AppID: e.AppID, EndpointID: e.ID, DueAt: c.now})
	return c.exec(ctx, insertPending, e.ID, message, c.ids.Next(), e.AppID, micros(c.now), attempts, size)
}

// ErasePayload erases a message's payload, and cancels what still waits for it.
func (c *Change) ErasePayload(ctx context.Context, m *model.Message) error {
	const waiting = ` FROM belay.pending
		WHERE message_id = $1 AND endpoint_id IN (SELECT id FROM belay.endpoints WHERE app_id = $2)`
	err := c.exec(ctx, `INSERT INTO belay.deliveries (endpoint_id, message_id, app_id, state, reason)
		SELECT DISTINCT endpoint_id, message_id, app_id, CAST($3 AS BIGINT), CAST($4 AS TEXT)`+waiting+keepSuccess,
		m.ID, m.AppID, int64(model.Canceled), model.ReasonErased)
	if err != nil {
		return err
	}
	if err := c.exec(ctx, `DELETE`+waiting, m.ID, m.AppID); err != nil {
		return err
	}
	if err := c.exec(ctx, `DELETE FROM belay.payloads WHERE message_id = $1`, m.ID); err != nil {
		return err
	}
	return c.touch(ctx, m.AppID) // lanes may hold a copy
}
