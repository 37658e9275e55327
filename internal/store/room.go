package store

import (
	"context"
	"strconv"

	"github.com/belay/belay/internal/model"
)

// Disk measures the disk that holds the database.
func (s *Store) Disk(ctx context.Context) (Disk, error) { return s.backend.Disk(ctx) }

// CountWaiting returns how many deliveries some endpoints are owed together, up to limit.
func (s session) CountWaiting(ctx context.Context, endpoints []model.ID, limit int) (int, error) {
	if len(endpoints) == 0 {
		return 0, nil
	}
	list, args := inList(endpoints)
	return scanValue[int](s.row(ctx, `SELECT count(*) FROM (SELECT 1 FROM belay.pending
		WHERE endpoint_id IN `+list+` LIMIT $`+strconv.Itoa(len(args)+1)+`) waiting`, append(args, limit)...))
}
