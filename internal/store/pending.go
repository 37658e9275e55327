package store

import (
	"context"
	"errors"
	"time"

	"github.com/belay/belay/internal/model"
)

// A Backlog says that an endpoint is owed deliveries, and when the first is due.
type Backlog struct {
	AppID      model.ID
	EndpointID model.ID
	DueAt      time.Time
}

func scanBacklog(row scanner) (b Backlog, err error) {
	var dueAt int64
	err = row.Scan(&b.AppID, &b.EndpointID, &dueAt)
	b.DueAt = fromMicros(dueAt)
	return b, err
}

// Backlogs returns every endpoint that is owed anything. It hops from one
// endpoint to the next in the index, so the length of a backlog costs nothing.
// What a deleted endpoint was owed is due at once, to be canceled.
func (s session) Backlogs(ctx context.Context) ([]Backlog, error) {
	return collect(ctx, s, scanBacklog, `WITH RECURSIVE owed (id) AS (
			SELECT min(endpoint_id) FROM belay.pending
			UNION ALL
			SELECT (SELECT min(endpoint_id) FROM belay.pending WHERE endpoint_id > owed.id) FROM owed WHERE id IS NOT NULL
		)
		SELECT (SELECT app_id FROM belay.endpoints WHERE id = owed.id), id, coalesce(
			(SELECT updated_at FROM belay.endpoints WHERE id = owed.id AND deleted + 0 = 1),
			(SELECT min(due_at) FROM belay.pending WHERE endpoint_id = owed.id))
		FROM owed WHERE (SELECT app_id FROM belay.endpoints WHERE id = owed.id) IS NOT NULL`)
}

const pendingColumns = `endpoint_id, message_id, resend_id, app_id, due_at, attempts, size,
	failures, failed_at, planned_at, lease_id, order_key, reason`

func pendingFrom(v []int64, reason []byte) model.Delivery {
	return model.Delivery{
		DeliveryID: model.DeliveryID{EndpointID: model.ID(v[0]), MessageID: model.ID(v[1]), ResendID: model.ID(v[2])},
		AppID:      model.ID(v[3]), DueAt: fromMicros(v[4]), Attempts: int(v[5]), Size: v[6], Failures: int(v[7]),
		FailedAt: fromMicros(v[8]), PlannedAt: fromMicros(v[9]), LeaseID: model.ID(v[10]), OrderKey: model.OrderKey{Hash: v[11]},
		Reason: model.Reason(reason),
	}
}

func scanPending(row scanner) (model.Delivery, error) {
	var v [12]int64
	var reason []byte
	err := row.Scan(&v[0], &v[1], &v[2], &v[3], &v[4], &v[5], &v[6], &v[7], &v[8], &v[9], &v[10], &v[11], &reason)
	return pendingFrom(v[:], reason), err
}

// Pending returns the first deliveries that an endpoint is owed and that are due
// before a time, in the order they fall due. It never sees a change's own writes.
func (s session) Pending(ctx context.Context, endpoint model.ID, before time.Time, limit int) (page []model.Delivery, _ error) {
	err := s.backend.Look(ctx, func(b Batch) { queryPending(b, firstDue, endpoint, before, limit, &page) })
	return page, err
}

// LastDue returns the deliveries that have most recently fallen due, latest first.
func (s *Store) LastDue(ctx context.Context, endpoint model.ID, now time.Time, limit int) (page []model.Delivery, _ error) {
	err := s.backend.Look(ctx, func(b Batch) { queryPending(b, lastDue, endpoint, now, limit, &page) })
	return page, err
}

// Work is Pending, with a snapshot that is at least as new as the deliveries.
// That is nil if the application has been deleted.
func (s *Store) Work(ctx context.Context, app, endpoint model.ID, before time.Time, limit int) (page []model.Delivery, _ *model.Snapshot, _ error) {
	snapshot, err := s.snapshotAfter(ctx, app, func(b Batch) { queryPending(b, firstDue, endpoint, before, limit, &page) })
	if errors.Is(err, ErrNotFound) {
		return page, nil, nil
	}
	return page, snapshot, err
}

const (
	selectPending = `SELECT ` + pendingColumns + ` FROM belay.pending WHERE endpoint_id = $1 AND `
	firstDue      = selectPending + `due_at < $2 ORDER BY due_at, message_id LIMIT $3`
	lastDue       = selectPending + `due_at <= $2 ORDER BY due_at DESC, message_id DESC LIMIT $3`
)

func queryPending(b Batch, query string, endpoint model.ID, at time.Time, limit int, page *[]model.Delivery) {
	b.Load(query, new(Rows).Add().Int(int64(endpoint)).Int(micros(at)).Int(int64(limit)), func(v []int64, texts [][]byte) {
		*page = append(*page, pendingFrom(v, texts[0]))
	})
}

// BringForward gives a free try to what has failed since a time and is not yet
// due again: the oldest now, and the others one gap after another.
func (s *Store) BringForward(ctx context.Context, endpoint model.ID, since, now time.Time, gap time.Duration) error {
	return s.write(ctx, func(tx session) error {
		return tx.exec(ctx, `UPDATE belay.pending SET planned_at = due_at, failed_at = 0, due_at = failed.turn
			FROM (SELECT message_id AS id, $3 + $4 * (row_number() OVER (ORDER BY message_id) - 1) AS turn FROM belay.pending
				WHERE endpoint_id = $1 AND due_at > $3 AND due_at < $5 AND failed_at >= $2) failed
			WHERE endpoint_id = $1 AND message_id = failed.id AND resend_id = 0 AND due_at > failed.turn AND due_at < $5`,
			endpoint, micros(since), micros(now), gap.Microseconds(), micros(model.Never))
	})
}
