package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/store/postgres"
	"github.com/belay/belay/internal/store/storetest"
)

// The values of -database, besides a URL.
const (
	sqlite    = "sqlite"
	throwaway = "postgres"
)

func isPostgresURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && (u.Scheme == "postgres" || u.Scheme == "postgresql")
}

// database is a PostgreSQL database that lives for one run, so that nothing
// which a given server already holds is touched.
type database struct {
	url      string
	conn     *pgx.Conn
	walStart string
	undo     []func() error // run in reverse
}

func newDatabase(ctx context.Context, o options) (*database, error) {
	db := new(database)
	if err := db.create(ctx, o); err != nil {
		return nil, errors.Join(fmt.Errorf("make a database for the run: %w", err), db.remove())
	}
	return db, nil
}

func (db *database) create(ctx context.Context, o options) error {
	serverURL := o.database
	if serverURL == throwaway {
		server, err := storetest.NewPostgres(o.dir)
		if err != nil {
			return err
		}
		db.undo = append(db.undo, func() error { server.Remove(); return nil })
		serverURL = server.URL("postgres")
	}
	admin, err := db.connect(ctx, serverURL)
	if err != nil {
		return err
	}
	name := fmt.Sprint("belay_bench_", rand.Uint32())
	if _, err := admin.Exec(ctx, "CREATE DATABASE "+name); err != nil {
		return err
	}
	db.undo = append(db.undo, func() error {
		_, err := admin.Exec(context.WithoutCancel(ctx), "DROP DATABASE "+name+" WITH (FORCE)")
		return err
	})

	// This parameter wins over the path, and over an earlier one of its name.
	joiner := "?"
	if strings.Contains(serverURL, "?") {
		joiner = "&"
	}
	db.url = serverURL + joiner + "dbname=" + name
	if db.conn, err = db.connect(ctx, db.url); err != nil {
		return err
	}
	if got := db.conn.Config().Database; got != name {
		return fmt.Errorf("the URL insists on the database %s", got)
	}
	return db.conn.QueryRow(ctx, `SELECT pg_current_wal_lsn()::text`).Scan(&db.walStart)
}

func (db *database) connect(ctx context.Context, url string) (*pgx.Conn, error) {
	config, err := postgres.ParseURL(url)
	if err != nil {
		return nil, err
	}
	conn, err := pgx.ConnectConfig(ctx, config.ConnConfig)
	if err == nil {
		db.undo = append(db.undo, func() error { return conn.Close(context.WithoutCancel(ctx)) })
	}
	return conn, err
}

func (db *database) remove() (err error) {
	for _, undo := range slices.Backward(db.undo) {
		err = errors.Join(err, undo())
	}
	return err
}

// bytesPerEvent returns the size of Belay's tables with their indexes, and of
// all that the server has logged since the database was made.
func (db *database) bytesPerEvent(ctx context.Context, events int) (disk, wal float64, err error) {
	err = db.conn.QueryRow(ctx, `SELECT sum(pg_total_relation_size(oid)) / $1::float8, (pg_current_wal_lsn() - $2::text::pg_lsn) / $1::float8
		FROM pg_class WHERE relnamespace = 'belay'::regnamespace AND relkind = 'r'`, float64(events), db.walStart).Scan(&disk, &wal)
	return disk, wal, err
}

// putOwnerLast waits until the source's shard is where it will stay, and then
// puts its owner after the other of two nodes.
func (db *database) putOwnerLast(ctx context.Context, nodes fleet, patience time.Duration) error {
	var app model.ID
	if err := db.conn.QueryRow(ctx, `SELECT id FROM belay.applications WHERE source IS NOT NULL`).Scan(&app); err != nil {
		return fmt.Errorf("find the source: %w", err)
	}
	shard := model.ShardOf(app)
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		var ids []int64
		var owner int64
		var name string
		err := db.conn.QueryRow(ctx, `SELECT ARRAY(SELECT id FROM belay.nodes), coalesce(n.id, 0), coalesce(n.name, '')
			FROM belay.shards s LEFT JOIN belay.nodes n ON n.id = s.node_id WHERE shard = $1`, shard).Scan(&ids, &owner, &name)
		if err != nil {
			return fmt.Errorf("find the source's owner: %w", err)
		}
		if len(ids) == len(nodes) && owner == shard.Owner(ids) {
			if strings.HasSuffix(name, fmt.Sprint("process ", nodes[0].process.Pid)) {
				slices.Reverse(nodes)
			}
			return nil
		}
	}
	return errors.New("the nodes did not share out the shards")
}

// checkCrossed fails unless every event was delivered by a node other than the
// one that accepted it. An id ends in the number of the node that made it.
func (db *database) checkCrossed(ctx context.Context, events int) error {
	var crossed int
	err := db.conn.QueryRow(ctx, `SELECT count(DISTINCT message_id) FROM belay.attempts WHERE id % $1 <> message_id % $1`, model.Nodes).Scan(&crossed)
	if err == nil && crossed != events {
		err = fmt.Errorf("only %d of %d events were delivered by the other node", crossed, events)
	}
	return err
}
