package sqlite

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/belay/belay/internal/store"
)

func TestWhatATransactionDeletesIsWipedAndWhatABatchDeletesIsNot(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	path := filepath.Join(t.TempDir(), "db")
	b, err := connect(path)
	must(err)
	batch := func(statement string, row *store.Rows) {
		must(b.Batch(t.Context(), func(tx store.Batch) error { tx.Exec(statement, row, nil); return nil }))
	}
	batch(`CREATE TABLE t (name, body)`, new(store.Rows).Add())
	for _, name := range []string{"erased", "pruned"} {
		batch(`INSERT INTO t VALUES ($1, $2)`, new(store.Rows).Add().Text(name).Blob(bytes.Repeat([]byte(name), 5000)))
	}
	tx, err := b.Begin(t.Context())
	must(err)
	_, err = tx.Exec(`DELETE FROM t WHERE name = 'erased'`)
	must(errors.Join(err, tx.Commit()))
	batch(`DELETE FROM t`, new(store.Rows).Add())
	must(b.Close())

	file, err := os.ReadFile(path)
	must(err)
	if erased, pruned := bytes.Contains(file, []byte("erased")), bytes.Contains(file, []byte("pruned")); erased || !pruned {
		t.Errorf("the file holds what was erased: %v; what was pruned: %v", erased, pruned)
	}
}
