// Package postgres is the store's backend for several nodes on one database. It
// keeps no state in a session, so it works through a pooler in transaction mode.
package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
)

const (
	minVersion     = 15
	connectTimeout = 5 * time.Second
	sharedConns    = 8
)

// A Backend is one node's connections to the database.
type Backend struct {
	config *pgx.ConnConfig
	node   int64 // names this process in the nodes table and in its transactions
	pooled bool  // a pooler stands between us and the database

	shared *sql.DB
	// The committer and the lease each have a connection to themselves, so that
	// neither waits for a busy pool.
	batches, control *pgxpool.Pool
	forArrays        sync.Map // a batch statement to its form for arrays
}

// Open connects to the database and migrates its schema, belay.
func Open(ctx context.Context, url string, log *slog.Logger) (*Backend, error) {
	config, err := ParseURL(url)
	if err != nil {
		return nil, err
	}
	b := &Backend{config: config.ConnConfig, node: rand.Int64()}
	if err := b.inspect(ctx, log); err != nil {
		return nil, fmt.Errorf("connect to PostgreSQL: %w", err)
	}

	b.shared = stdlib.OpenDB(*config.ConnConfig)
	b.shared.SetMaxOpenConns(sharedConns)
	b.shared.SetMaxIdleConns(sharedConns)
	b.shared.SetConnMaxIdleTime(5 * time.Minute)
	config.MaxConns = 1
	b.control, err = pgxpool.NewWithConfig(ctx, config.Copy())
	if err == nil {
		config = config.Copy()
		if !b.pooled {
			config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheStatement
		}
		b.batches, err = pgxpool.NewWithConfig(ctx, config)
	}
	if err == nil {
		err = b.migrate(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

// ParseURL returns the settings with which Belay connects to any PostgreSQL.
// Its error never quotes the URL.
func ParseURL(url string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		if cause := errors.Unwrap(err); cause != nil && !strings.Contains(cause.Error(), "://") {
			return nil, fmt.Errorf("the PostgreSQL URL is not usable: %w", cause)
		}
		return nil, errors.New("the PostgreSQL URL is not usable: write it as postgres://user:password@host:5432/database")
	}
	// Unnamed statements survive a pooler, and are planned for the table as it is
	// now: the same one can be empty and then hold millions.
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = connectTimeout
	}
	if _, ok := config.ConnConfig.RuntimeParams["application_name"]; !ok {
		config.ConnConfig.RuntimeParams["application_name"] = "belay"
	}
	config.PingTimeout = time.Second
	return config, nil
}

// inspect checks that the server will do, and finds out whether we reach it directly.
func (b *Backend) inspect(ctx context.Context, log *slog.Logger) error {
	conn, err := pgx.ConnectConfig(ctx, b.config)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	var version int
	var pid uint32
	var fsync, standby bool
	var encoding string
	err = conn.QueryRow(ctx, `SELECT current_setting('server_version_num')::int / 10000, pg_backend_pid(),
		current_setting('fsync')::bool, pg_is_in_recovery(), current_setting('server_encoding')`).Scan(&version, &pid, &fsync, &standby, &encoding)
	switch {
	case err != nil:
		return err
	case version < minVersion:
		return fmt.Errorf("it is version %d, and Belay needs %d or later", version, minVersion)
	case standby:
		return errors.New("it is a read-only standby: give the primary's address, or add target_session_attrs=read-write")
	case encoding != "UTF8" && encoding != "SQL_ASCII":
		return fmt.Errorf("the database's encoding is %s, which cannot hold all text: create one with ENCODING 'UTF8'", encoding)
	case !fsync:
		log.Warn("PostgreSQL runs with fsync off, so a power cut can lose acknowledged events; turn it on")
	}
	// A pooler makes up the process id that it tells its clients.
	b.pooled = pid != conn.PgConn().PID()
	return nil
}

// transactionSettings is run at the start of every transaction that writes.
//
// The commit is made synchronous whatever the server's default, though a
// stricter setting is kept. The rest keeps a frozen node from holding locks: its
// transaction times out, or is found by name and ended with its lease.
const transactionSettings = `SELECT
	set_config('synchronous_commit', coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on'), true),
	set_config('idle_in_transaction_session_timeout', '5s', true),
	set_config('application_name', $1, true)`

func transactionName(node int64) string { return "belay node " + strconv.FormatInt(node, 10) }

// Rewrite implements [store.Backend].
func (*Backend) Rewrite(statement string) string { return statement }

// Reader implements [store.Backend].
func (b *Backend) Reader() *sql.DB { return b.shared }

// Begin implements [store.Backend].
func (b *Backend) Begin(ctx context.Context) (*sql.Tx, error) {
	tx, err := b.shared.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return nil, err
	}
	if _, err := tx.ExecContext(ctx, transactionSettings, transactionName(b.node)); err != nil {
		_ = tx.Rollback() // the first error says more
		return nil, err
	}
	return tx, nil
}

// DataFault implements [store.Backend].
func (*Backend) DataFault(err error) bool {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return false
	}
	const cardinality, badData, constraint, deadlock, tooBig = "21", "22", "23", "40", "54"
	switch failure.Code[:2] {
	case cardinality, badData, constraint, deadlock, tooBig:
		return true
	}
	return false
}

// Close implements [store.Backend].
func (b *Backend) Close() error {
	for _, pool := range []*pgxpool.Pool{b.batches, b.control} {
		if pool != nil {
			pool.Close()
		}
	}
	return b.shared.Close()
}
