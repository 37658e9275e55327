package store

import (
	"context"
	"time"

	"github.com/belay/belay/internal/model"
)

// ExpiredPayloads returns up to limit messages whose payloads are due to be erased by now.
func (s session) ExpiredPayloads(ctx context.Context, now time.Time, limit int) ([]model.ID, error) {
	return collect(ctx, s, scanValue[model.ID],
		`SELECT id FROM belay.messages WHERE erase_at > 0 AND erase_at <= $1 ORDER BY erase_at LIMIT $2`, micros(now), limit)
}

// ExpirePayload erases a message's payload, unless a delivery waits for it or a
// source's dead letter needs it: then it falls due again at later.
func (c *Change) ExpirePayload(ctx context.Context, message model.ID, later time.Time) error {
	needs, err := scanValue[int](c.row(ctx, `SELECT count(*) FROM belay.messages m
		JOIN belay.applications a ON a.id = m.app_id JOIN belay.endpoints e ON e.app_id = m.app_id
		WHERE m.id = $1 AND (EXISTS (SELECT 1 FROM belay.pending WHERE endpoint_id = e.id AND message_id = $1)
			OR a.source IS NOT NULL AND e.deleted = 0
			AND EXISTS (SELECT 1 FROM belay.deliveries WHERE endpoint_id = e.id AND message_id = $1 AND state = $2))`,
		message, int64(model.Failed)))
	if err != nil {
		return err
	}
	if needs == 0 {
		later = time.Time{}
		if err := c.exec(ctx, `DELETE FROM belay.payloads WHERE message_id = $1`, message); err != nil {
			return err
		}
	}
	return c.exec(ctx, `UPDATE belay.messages SET erase_at = $2 WHERE id = $1`, message, micros(later))
}

// PruneAnswers deletes up to limit answers that have expired by now, and says how many.
func (s *Store) PruneAnswers(ctx context.Context, now time.Time, limit int) (int, error) {
	return s.pruneExpired(ctx, "belay.answers", now, limit)
}

// PruneTokens is PruneAnswers for tokens.
func (s *Store) PruneTokens(ctx context.Context, now time.Time, limit int) (int, error) {
	return s.pruneExpired(ctx, "belay.tokens", now, limit)
}

func (s *Store) pruneExpired(ctx context.Context, table string, now time.Time, limit int) (pruned int, _ error) {
	err := s.write(ctx, func(tx session) error {
		// The outer test spares a row that another node has renewed meanwhile.
		rows, err := collect(ctx, tx, scanValue[int], `DELETE FROM `+table+` WHERE expires_at <= $1 AND hash IN
			(SELECT hash FROM `+table+` WHERE expires_at > 0 AND expires_at <= $1 LIMIT $2) RETURNING 1`, micros(now), limit)
		pruned = len(rows)
		return err
	})
	return pruned, err
}
