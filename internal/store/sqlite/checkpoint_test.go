package sqlite

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestTheLogStaysBoundedThoughReadsKeepOverlapping(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	b, err := connect(path)
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	b.checkpointer.every = 64
	write := func(statement string) {
		if _, err := b.writer.Exec(statement); err != nil {
			t.Fatal(err)
		}
	}
	write(`CREATE TABLE t (b)`)

	// Each read outlasts the next commit, unless that takes longer than a short read does.
	endRead := func() {}
	const commits, size = 200, 50_000
	for range commits {
		timer := time.AfterFunc(readerPatience/10, endRead)
		write(`INSERT INTO t VALUES (zeroblob(50000))`)
		timer.Stop()
		rows, err := b.reader.Query(`SELECT 1 FROM t`)
		if err != nil || !rows.Next() {
			t.Fatal(err)
		}
		endRead()
		endRead = func() { _ = rows.Close() }
	}
	endRead()

	log, err := os.Stat(path + "-wal")
	if err != nil {
		t.Fatal(err)
	}
	if log.Size() > commits*size/2 {
		t.Fatalf("the log has grown to %d bytes", log.Size())
	}
}
