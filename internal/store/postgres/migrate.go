package postgres

import (
	"context"
	"embed"
	"fmt"
	"io/fs"

	"github.com/pressly/goose/v3"
)

//go:embed migrations/*.sql
var migrations embed.FS

// migrationLock is "belay" in ASCII.
const migrationLock = 0x62656c6179

// migrate brings the schema up to date while other nodes wait.
func (b *Backend) migrate(ctx context.Context) error {
	// A session's lock would not survive a pooler, so a transaction holds it while
	// other connections do the work.
	lock, err := b.control.Begin(ctx)
	if err != nil {
		return fmt.Errorf("migrate: %w", err)
	}
	defer func() { _ = lock.Rollback(ctx) }() // it wrote nothing
	if _, err := lock.Exec(ctx, `SELECT pg_advisory_xact_lock($1)`, int64(migrationLock)); err != nil {
		return fmt.Errorf("wait for another node's migration: %w", err)
	}

	// IF NOT EXISTS would need the right to create even when the schema is there.
	var exists bool
	err = b.shared.QueryRowContext(ctx, `SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'belay')`).Scan(&exists)
	if err == nil && !exists {
		_, err = b.shared.ExecContext(ctx, `CREATE SCHEMA belay`)
	}
	if err != nil {
		return fmt.Errorf("create the schema belay: %w; grant this role CREATE on the database, or create the schema with this role as its owner", err)
	}

	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectPostgres, b.shared, files,
		goose.WithTableName("belay.migrations"), goose.WithDisableGlobalRegistry(true))
	if err == nil {
		_, err = provider.Up(ctx)
	}
	if err != nil {
		return fmt.Errorf("migrate: %w", err)
	}
	return nil
}
