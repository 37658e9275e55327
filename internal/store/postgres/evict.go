package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// Evict ends the leases of the other nodes with this name, which must be known
// to be dead. The next Renew removes them.
func (b *Backend) Evict(ctx context.Context, name string) error {
	return b.inControl(ctx, func(batch *pgx.Batch) {
		batch.Queue(`UPDATE belay.nodes SET expires_at = now() WHERE name = $1 AND id <> $2`, name, b.node)
	})
}
