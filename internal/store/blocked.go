package store

import (
	"context"

	"github.com/belay/belay/internal/model"
)

// CountBlocked returns how many deliveries wait behind an ordering key, of the
// latest limit that are owed among the messages that a task has passed. Keys that
// a dead letter blocks are left out, since the task may be what frees them.
func (s session) CountBlocked(ctx context.Context, t *model.Task, limit int) (int, error) {
	return scanValue[int](s.row(ctx, `SELECT count(*) FROM
		(SELECT due_at, order_key FROM belay.pending WHERE endpoint_id = $1 AND message_id >= $2 AND message_id <= $3
			ORDER BY message_id DESC LIMIT $4) p
		WHERE due_at = `+never+` AND (SELECT blocked_by FROM belay.order_keys WHERE endpoint_id = $1 AND order_key = p.order_key) = 0`,
		t.EndpointID, model.FirstID(t.Since), t.Position, limit))
}
