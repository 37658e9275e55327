package outbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/belay/belay/internal/store/postgres"
)

const (
	// channel is where an application may say that there are rows.
	channel = "belay_outbox"

	statementTimeout = 30 * time.Second
	// lastTimeout keeps a silent database from holding up a stop.
	lastTimeout = time.Second
)

// A table is a connection to an outbox that has been found fit.
type table struct {
	conn   *pgx.Conn
	name   string // quoted
	hinted bool   // a notice has come since the last read began
}

func openTable(ctx context.Context, config *pgx.ConnConfig, name string) (_ *table, err error) {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	t := &table{name: name}
	config = config.Copy()
	config.OnNotification = func(*pgconn.PgConn, *pgconn.Notification) { t.hinted = true }
	if t.conn, err = pgx.ConnectConfig(ctx, config); err != nil {
		return nil, fmt.Errorf("connect to the outbox's database: %w", err)
	}
	if err = t.setUp(ctx); err != nil {
		err = fmt.Errorf("set up the outbox's connection: %w", err)
	} else {
		err = t.check(ctx)
	}
	if err != nil {
		t.close(ctx)
		return nil, err
	}
	return t, nil
}

func (t *table) setUp(ctx context.Context) error {
	// A database with no encoding would fail a whole read over one row's bytes.
	// This is a setting that a pooler keeps for each of its clients.
	encoding := "UTF8"
	if t.conn.PgConn().ParameterStatus("server_encoding") == "SQL_ASCII" {
		encoding = "SQL_ASCII"
	}
	_, err := t.conn.Exec(ctx, `SELECT set_config('client_encoding', $1, false)`, encoding)
	// A pooler would hand a listening session to someone else.
	if err == nil && !postgres.Pooled(t.conn.PgConn()) {
		_, err = t.conn.Exec(ctx, `LISTEN `+channel)
	}
	return err
}

func (t *table) close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastTimeout)
	defer cancel()
	_ = t.conn.Close(ctx) // it has no transaction to lose
}

// await returns after a notice, or after poll at the latest.
func (t *table) await(ctx context.Context, poll time.Duration) error {
	if t.hinted {
		return nil
	}
	wait, cancel := context.WithTimeout(ctx, poll)
	defer cancel()
	err := t.conn.PgConn().WaitForNotification(wait)
	if ctx.Err() == nil && errors.Is(err, context.DeadlineExceeded) {
		return nil
	}
	return err
}

// transact sends a whole transaction at once, so that a node that freezes holds
// no row. The table swings between empty and huge, and its statistics are never
// right, so the planner is held to the indexes.
func (t *table) transact(ctx context.Context, queue func(*pgx.Batch)) error {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	batch := new(pgx.Batch)
	batch.Queue(`BEGIN ISOLATION LEVEL READ COMMITTED`)
	batch.Queue(`SELECT set_config(name, 'off', true)
		FROM unnest(ARRAY['enable_seqscan', 'enable_bitmapscan', 'enable_sort', 'enable_hashjoin', 'enable_mergejoin', 'jit']) name`)
	queue(batch)
	batch.Queue(`COMMIT`)
	return t.conn.SendBatch(ctx, batch).Close()
}
