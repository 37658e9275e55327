package sqlite

import (
	"database/sql"
	"sync"

	"github.com/ncruces/go-sqlite3"
)

const (
	// checkpointPages is how far the log grows before it is copied to the database.
	checkpointPages = 8192
	// maxLogPages is where the writer waits for that to end.
	maxLogPages = 3 * checkpointPages
)

// A checkpointer copies the log to the database while commits go on. The log can
// start again only once all of it is copied, so the writer itself then copies
// the little that it has added meanwhile.
type checkpointer struct {
	db      *sql.DB
	running sync.WaitGroup

	// These belong to whoever holds the writer's connection.
	done   chan struct{} // nil unless a copy has been started
	pages  int           // in the log at the last commit
	copied int           // of those, the ones that do not count toward the next copy
}

// afterCommit is the writer's hook. A copy that fails harms nothing and is
// tried again, so no error fails the commit.
func (c *checkpointer) afterCommit(writer *sqlite3.Conn, schema string, pages int) error {
	if pages < c.pages {
		c.copied = 0 // the log has started again
	}
	c.pages = pages
	if c.done == nil {
		if pages-c.copied >= checkpointPages {
			done := make(chan struct{})
			c.done = done
			c.running.Go(func() {
				defer close(done)
				_, _ = c.db.Exec(`PRAGMA wal_checkpoint(PASSIVE)`)
			})
		}
		return nil
	}
	if pages-c.copied >= maxLogPages {
		<-c.done
	}
	select {
	case <-c.done:
		_, _, _ = writer.WALCheckpoint(schema, sqlite3.CHECKPOINT_PASSIVE)
		// If a reader keeps the log from starting again, the next try comes soon.
		c.done, c.copied = nil, pages-checkpointPages*7/8
	default:
	}
	return nil
}

func (c *checkpointer) close() error {
	c.running.Wait()
	return c.db.Close()
}
