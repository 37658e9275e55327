package postgres

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jackc/pgx/v5/stdlib"

	"github.com/belay/belay/internal/store"
)

// HasSchema reports whether Belay has ever migrated a database, and changes nothing in it.
func HasSchema(ctx context.Context, url string) (bool, error) {
	config, err := ParseURL(url)
	if err != nil {
		return false, err
	}
	db := stdlib.OpenDB(*config.ConnConfig)
	defer db.Close()
	version, err := readVersion(ctx, db)
	if err != nil {
		return false, fmt.Errorf("connect to PostgreSQL: %w", err)
	}
	return version.Schema > 0, nil
}

func readVersion(ctx context.Context, db *sql.DB) (v store.Version, err error) {
	var migrated bool
	err = db.QueryRowContext(ctx, `SELECT to_regclass('belay.schema_version') IS NOT NULL`).Scan(&migrated)
	if err == nil && migrated {
		err = db.QueryRowContext(ctx, `SELECT version, oldest FROM belay.schema_version`).Scan(&v.Schema, &v.Oldest)
	}
	return v, err
}
