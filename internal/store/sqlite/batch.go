package sqlite

import (
	"context"
	"errors"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/driver"

	"github.com/belay/belay/internal/store"
)

// Batch implements [store.Backend]. It steps prepared statements directly, as
// database/sql would box and check every value.
func (b *Backend) Batch(ctx context.Context, write func(store.Batch) error) error {
	pooled, err := b.writer.Conn(ctx)
	if err != nil {
		return err
	}
	defer pooled.Close()
	return pooled.Raw(func(driverConn any) error {
		conn := driverConn.(driver.Conn).Raw()
		if b.prepared.conn != conn {
			b.prepared = statements{conn: conn, byText: map[string]*sqlite3.Stmt{}}
		}
		tx, once := &batch{statements: &b.prepared}, new(store.Rows).Add()
		tx.Exec(`BEGIN IMMEDIATE`, once, nil)
		if err := write(tx); err != nil {
			tx.err = err
		}
		tx.Exec(`COMMIT`, once, nil)
		if !conn.GetAutocommit() {
			return errors.Join(tx.err, conn.Exec(`ROLLBACK`))
		}
		return tx.err
	})
}

// statements are those prepared on one connection.
type statements struct {
	conn   *sqlite3.Conn
	byText map[string]*sqlite3.Stmt
}

func (s *statements) get(text string) (stmt *sqlite3.Stmt, err error) {
	if stmt = s.byText[text]; stmt == nil {
		if stmt, _, err = s.conn.PrepareFlags(spelling.Replace(text), sqlite3.PREPARE_PERSISTENT); err == nil {
			s.byText[text] = stmt
		}
	}
	return stmt, err
}

func (s *statements) close() (err error) {
	for _, stmt := range s.byText {
		err = errors.Join(err, stmt.Close())
	}
	return err
}

type batch struct {
	*statements
	err error
}

func (b *batch) Exec(statement string, rows *store.Rows, changed *int) {
	b.each(statement, rows, func(stmt *sqlite3.Stmt) error {
		err := stmt.Exec()
		if changed != nil {
			*changed += int(b.conn.Changes())
		}
		return err
	})
}

func (b *batch) Query(statement string, rows *store.Rows, found func([]int64)) {
	var values []int64
	b.each(statement, rows, func(stmt *sqlite3.Stmt) error {
		for stmt.Step() {
			values = values[:0]
			for i := range stmt.ColumnCount() {
				values = append(values, stmt.ColumnInt64(i))
			}
			found(values)
		}
		return stmt.Reset()
	})
}

func (b *batch) Flush() error { return b.err }

func (b *batch) each(statement string, rows *store.Rows, run func(*sqlite3.Stmt) error) {
	if b.err != nil || rows.Len == 0 {
		return
	}
	var stmt *sqlite3.Stmt
	if stmt, b.err = b.get(statement); b.err != nil {
		return
	}
	for row := 0; row < rows.Len && b.err == nil; row++ {
		if b.err = bind(stmt, rows.Columns, row); b.err == nil {
			b.err = run(stmt)
		}
	}
	b.err = errors.Join(b.err, stmt.ClearBindings()) // or it would keep the last body
}

func bind(stmt *sqlite3.Stmt, columns []store.Column, row int) (err error) {
	for i := 0; i < len(columns) && err == nil; i++ {
		switch c := &columns[i]; {
		case c.Ints != nil:
			err = stmt.BindInt64(i+1, c.Ints[row])
		case c.Texts != nil:
			err = stmt.BindText(i+1, c.Texts[row])
		default:
			err = stmt.BindBlob(i+1, c.Blobs[row])
		}
	}
	return err
}
