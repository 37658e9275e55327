// Package retention removes what has outlived its use. It works in small
// batches, so that it never holds the store for long.
package retention

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/belay/belay/internal/store"
)

const (
	batchSize = 100
	// reprieve is how long a payload that is still needed stays before it is
	// looked at again.
	reprieve = time.Hour
)

// Retention sweeps one store.
type Retention struct {
	store *store.Store
	now   func() time.Time
}

// New returns a Retention that goes by the clock now.
func New(s *store.Store, now func() time.Time) *Retention { return &Retention{store: s, now: now} }

// Sweep erases the payloads whose senders wanted them gone by now, and deletes
// expired answers and tokens.
func (r *Retention) Sweep(ctx context.Context) error {
	return errors.Join(
		r.drain(ctx, "erase payloads", r.erasePayloads),
		r.drain(ctx, "prune answers", r.store.PruneAnswers),
		r.drain(ctx, "prune tokens", r.store.PruneTokens),
	)
}

// drain runs batch until it finds less than it could take.
func (r *Retention) drain(ctx context.Context, name string, batch func(context.Context, time.Time, int) (int, error)) error {
	for now := r.now(); ; {
		if n, err := batch(ctx, now, batchSize); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		} else if n < batchSize {
			return nil
		}
	}
}

func (r *Retention) erasePayloads(ctx context.Context, now time.Time, limit int) (int, error) {
	messages, err := r.store.ExpiredPayloads(ctx, now, limit)
	if err != nil || len(messages) == 0 {
		return 0, err
	}
	// A resend is a change too, so none can slip in between the check and the erasing.
	return len(messages), r.store.Change(ctx, func(c *store.Change) error {
		for _, message := range messages {
			if err := c.ExpirePayload(ctx, message, now.Add(reprieve)); err != nil {
				return err
			}
		}
		return nil
	})
}
