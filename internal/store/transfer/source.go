package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/belay/belay/internal/vault"
)

// postgresType gives the type that holds every value of a SQLite type.
var postgresType = map[string]string{"INTEGER": "bigint", "REAL": "double precision", "TEXT": "text", "BLOB": "bytea"}

// A source is a SQLite database that cannot be written to.
type source struct {
	conn *sqlite3.Conn
	schema
}

func openSource(ctx context.Context, path string) (*source, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	name := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}
	// A server that was killed left its last commits in the log. Where there is
	// none, even a reader would make one, unless told that nothing can change.
	if _, err := os.Stat(path + "-wal"); errors.Is(err, fs.ErrNotExist) {
		name.RawQuery = "immutable=1"
	}
	s := new(source)
	if s.conn, err = sqlite3.OpenFlags(name.String(), sqlite3.OPEN_READONLY|sqlite3.OPEN_URI); err != nil {
		return nil, err
	}
	s.conn.SetInterrupt(ctx)
	err = cmp.Or(
		s.each(`SELECT max(version_id) FROM migrations`, func(row *sqlite3.Stmt) { s.version = row.ColumnInt64(0) }),
		s.each(`SELECT t.name, c.name, c.type FROM sqlite_schema t, pragma_table_info(t.name) c
			WHERE t.type = 'table' AND t.name NOT GLOB 'sqlite_*'`, func(row *sqlite3.Stmt) {
			s.add(row.ColumnText(0), row.ColumnText(1), cmp.Or(postgresType[row.ColumnText(2)], row.ColumnText(2)))
		}))
	if err != nil {
		return nil, errors.Join(err, s.conn.Close())
	}
	return s, nil
}

func (s *source) each(query string, use func(*sqlite3.Stmt)) error {
	stmt, _, err := s.conn.Prepare(query)
	if err != nil {
		return err
	}
	for stmt.Step() {
		use(stmt)
	}
	return cmp.Or(stmt.Err(), stmt.Close())
}

// checkKey opens what store.Open sealed.
func (s *source) checkKey(masterKey []byte) error {
	v, err := vault.New(masterKey)
	if err != nil {
		return err
	}
	var check []byte
	if err := s.each(`SELECT key_check FROM installation`, func(row *sqlite3.Stmt) { check = row.ColumnBlob(0, nil) }); err != nil {
		return fmt.Errorf("check the master key: %w", err)
	}
	_, err = v.Open("key check", check)
	return err
}

func (s *source) count(table string) (rows int64, err error) {
	err = s.each(`SELECT count(*) FROM `+sqlite3.QuoteIdentifier(table), func(row *sqlite3.Stmt) { rows = row.ColumnInt64(0) })
	return rows, err
}

// read returns a table's rows, and calls stepped for each that is taken.
func (s *source) read(table string, stepped func()) (_ *cursor, err error) {
	c := &cursor{columns: slices.Sorted(maps.Keys(s.tables[table])), stepped: stepped}
	quoted := make([]string, len(c.columns))
	for i, column := range c.columns {
		quoted[i] = sqlite3.QuoteIdentifier(column)
	}
	c.values = make([]any, len(c.columns))
	c.Stmt, _, err = s.conn.Prepare(`SELECT ` + strings.Join(quoted, ", ") + ` FROM ` + sqlite3.QuoteIdentifier(table))
	return c, err
}

// A cursor is a pgx.CopyFromSource that holds one row at a time.
type cursor struct {
	*sqlite3.Stmt
	columns []string
	values  []any
	stepped func()
}

func (c *cursor) Next() bool { return c.Step() }

func (c *cursor) Values() ([]any, error) {
	c.stepped()
	return c.values, c.ColumnsRaw(c.values...)
}
