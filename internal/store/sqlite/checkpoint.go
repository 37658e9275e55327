package sqlite

import (
	"database/sql"
	"sync"
	"time"

	"github.com/ncruces/go-sqlite3"
)

const (
	// checkpointPages is how far the log grows before it is copied to the database.
	checkpointPages = 20480
	// At this many times that, the writer waits for the copy, and a moment for readers.
	overdue        = 2
	readerPatience = 100 * time.Millisecond
)

// A checkpointer copies the log to the database while commits go on. The log can
// start again only once all of it is copied, so the writer itself then copies
// the little that it has added meanwhile.
type checkpointer struct {
	db      *sql.DB
	every   int // pages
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
		if pages-c.copied >= c.every {
			done := make(chan struct{})
			c.done = done
			c.running.Go(func() {
				defer close(done)
				_, _ = c.db.Exec(`PRAGMA wal_checkpoint(PASSIVE)`)
			})
		}
		return nil
	}
	if pages >= overdue*c.every {
		<-c.done
	}
	select {
	case <-c.done:
		mode := sqlite3.CHECKPOINT_PASSIVE
		if pages >= overdue*c.every {
			// Reads that keep overlapping would never let it start again.
			mode = sqlite3.CHECKPOINT_RESTART
			_ = writer.BusyTimeout(readerPatience)
			defer func() { _ = writer.BusyTimeout(time.Minute) }()
		}
		_, _, _ = writer.WALCheckpoint(schema, mode)
		// If a reader keeps the log from starting again, the next try comes soon.
		c.done, c.copied = nil, pages-c.every*7/8
	default:
	}
	return nil
}

func (c *checkpointer) close() error {
	c.running.Wait()
	return c.db.Close()
}
