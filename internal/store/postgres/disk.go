package postgres

import (
	"context"

	"github.com/belay/belay/internal/store"
)

// Disk implements [store.Backend]. PostgreSQL does not tell its clients of its disk.
func (*Backend) Disk(context.Context) (store.Disk, error) { return store.Disk{}, nil }
