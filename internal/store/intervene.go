package store

import (
	"context"
	"errors"

	"github.com/belay/belay/internal/model"
)

// ErrBlocked means that a delivery waits behind an earlier one with its ordering key.
var ErrBlocked = errors.New("the delivery waits behind an earlier message with its ordering key")

// Resend owes an endpoint one more attempt at a message, now. Any scheduled
// delivery of it goes on, unless that attempt succeeds. If the payload has been
// erased, the error is ErrNotFound.
//
// A resend keeps to ordering: a dead letter that blocks its key is put back at
// the head of it with a fresh schedule, and a delivery that is not yet at the
// head is refused with ErrBlocked.
func (c *Change) Resend(ctx context.Context, e *model.Endpoint, message model.ID) error {
	var attempts, size int64
	err := c.row(ctx, `SELECT length(headers) + length(query) + length(body),
			(SELECT count(*) FROM belay.attempts WHERE message_id = $1 AND endpoint_id + 0 = $2)
		FROM belay.payloads WHERE message_id = $1`, message, e.ID).Scan(&size, &attempts)
	if err != nil {
		return err
	}
	if err := c.wake(ctx, e); err != nil {
		return err
	}

	waiting, err := scanPending(c.row(ctx, `SELECT `+pendingColumns+` FROM belay.pending`+wherePending+
		` AND order_key <> 0`, e.ID, message, 0))
	switch {
	case err == nil && waiting.Blocked():
		return ErrBlocked
	case err == nil:
		return c.exec(ctx, `UPDATE belay.pending SET planned_at = due_at, due_at = $4`+wherePending+
			` AND due_at > $4 AND lease_id = 0 AND planned_at = 0`, e.ID, message, 0, micros(c.now))
	case !errors.Is(err, ErrNotFound):
		return err
	}

	var resend model.ID
	key, err := c.unblock(ctx, e.ID, message)
	if err != nil {
		return err
	}
	if key == 0 {
		resend = c.ids.Next()
	}
	return c.exec(ctx, `INSERT INTO belay.pending (endpoint_id, message_id, resend_id, app_id, due_at, attempts, size, order_key)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`, e.ID, message, resend, e.AppID, micros(c.now), attempts, size, key)
}

// Discard cancels a dead letter, which frees any ordering key that it blocks. If
// the delivery is not a dead letter, the error is ErrNotFound.
func (c *Change) Discard(ctx context.Context, e *model.Endpoint, message model.ID) error {
	const delivery = ` WHERE endpoint_id = $1 AND message_id = $2`
	_, err := scanValue[int](c.row(ctx, `UPDATE belay.deliveries SET state = $4, reason = $5`+delivery+
		` AND state = $3 AND NOT EXISTS (SELECT 1 FROM belay.pending`+delivery+`) RETURNING state`,
		e.ID, message, int64(model.Failed), int64(model.Canceled), string(model.ReasonDiscarded)))
	if err != nil {
		return err
	}
	key, err := c.unblock(ctx, e.ID, message)
	if err != nil || key == 0 {
		return err
	}
	if err := c.passTurn(ctx, e.ID, key); err != nil {
		return err
	}
	return c.wake(ctx, e)
}

// ErasePayload erases a message's payload, and cancels what still waits for it.
func (c *Change) ErasePayload(ctx context.Context, m *model.Message) error {
	if err := c.cancel(ctx, m, model.ReasonErased); err != nil {
		return err
	}
	return c.exec(ctx, `DELETE FROM belay.payloads WHERE message_id = $1`, m.ID)
}

// cancel ends a message's waiting deliveries, and frees the ordering keys that it blocks.
func (c *Change) cancel(ctx context.Context, m *model.Message, reason model.Reason) error {
	const ofApp = ` endpoint_id IN (SELECT id FROM belay.endpoints WHERE app_id = $2)`
	const waiting = ` FROM belay.pending WHERE message_id = $1 AND` + ofApp

	// This locks the keys that the message waits for, and frees those that it blocks.
	keys, err := collect(ctx, c.session, func(row scanner) (key turnKey, err error) {
		err = row.Scan(&key.endpoint, &key.hash)
		return key, err
	}, `UPDATE belay.order_keys SET blocked_by = CASE WHEN blocked_by = $1 THEN 0 ELSE blocked_by END
		WHERE (endpoint_id, order_key) IN (SELECT endpoint_id, order_key`+waiting+`
			UNION SELECT endpoint_id, order_key FROM belay.order_keys WHERE blocked_by <> 0 AND blocked_by = $1 AND`+ofApp+`)
		RETURNING endpoint_id, order_key`, m.ID, m.AppID)
	if err != nil {
		return err
	}
	err = c.exec(ctx, `INSERT INTO belay.deliveries (endpoint_id, message_id, app_id, state, reason, dead_id)
		SELECT DISTINCT endpoint_id, message_id, app_id, CAST($3 AS BIGINT), CAST($4 AS TEXT), 0`+waiting+keepSuccess,
		m.ID, m.AppID, int64(model.Canceled), string(reason))
	if err != nil {
		return err
	}
	if err := c.exec(ctx, `DELETE`+waiting, m.ID, m.AppID); err != nil {
		return err
	}
	for _, key := range keys {
		if err := c.passTurn(ctx, key.endpoint, key.hash); err != nil {
			return err
		}
		c.owed = append(c.owed, Backlog{AppID: m.AppID, EndpointID: key.endpoint, DueAt: c.now})
	}
	return c.touch(ctx, m.AppID) // lanes may hold a copy
}

// wake has an endpoint's lane look at the store at once, even if its breaker is open.
func (c *Change) wake(ctx context.Context, e *model.Endpoint) error {
	c.owed = append(c.owed, Backlog{AppID: e.AppID, EndpointID: e.ID, DueAt: c.now})
	return c.touch(ctx, e.AppID)
}
