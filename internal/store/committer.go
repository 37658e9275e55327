package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/belay/belay/internal/model"
)

const (
	maxQueuedBytes = 192 << 20
	maxBatchBytes  = 8 << 20
	maxBatchItems  = 1024

	// Outcomes wait this long for a commit to ride on, unless many have gathered
	// or the next delivery with an ordering key is waiting.
	outcomeDelay = 50 * time.Millisecond
	outcomeBatch = 256
	// stallDelay is the wait before outcomes that could not be written are tried again.
	stallDelay = 250 * time.Millisecond

	batchTimeout = 15 * time.Second
	// submitTimeout lets a sender hear "try later" before it gives up by itself:
	// GitHub waits ten seconds.
	submitTimeout = 9 * time.Second
)

// Why a message was not accepted, besides what the database reports.
var (
	ErrBusy    = errors.New("too many messages are waiting to be written")
	ErrStopped = errors.New("the server is stopping")
	errSlow    = errors.New("the database did not commit in time")
)

// A Committer writes traffic. Each commit takes whatever queued while the last
// one ran, so a lone message waits for one sync and a crowd shares it.
type Committer struct {
	store    *Store
	log      *slog.Logger
	wake     chan struct{}
	timer    *time.Timer // wakes the loop for outcomes that found no commit to ride on
	done     chan struct{}
	counting sync.WaitGroup
	measure  func(took time.Duration, err error)

	mu       sync.Mutex
	arrivals []*Arrival
	bytes    int64 // of arrivals that are queued or being written
	outcomes []Outcome
	stalled  bool
	stopping bool
}

// NewCommitter starts the store's one committer.
func NewCommitter(s *Store, log *slog.Logger) *Committer {
	c := &Committer{store: s, log: log, wake: make(chan struct{}, 1), done: make(chan struct{}), measure: func(time.Duration, error) {}}
	c.timer = time.AfterFunc(outcomeDelay, c.signal)
	go c.run()
	c.counting.Go(c.keepCounts)
	return c
}

// Measure has every commit told to a function that must not block. Call it
// before anything is written.
func (c *Committer) Measure(committed func(took time.Duration, err error)) { c.measure = committed }

// Ping wakes the committer, and first waits until it has heeded the last waking.
// A commit that fails does not hold it up; only one that does not end.
func (c *Committer) Ping() {
	select {
	case c.wake <- struct{}{}:
	case <-c.done:
	}
}

// Submit returns nil once a is on disk, or is known to repeat a message that
// is. After any other error but [ErrStale] it may still be stored later, so the
// caller must not touch it again.
func (c *Committer) Submit(a *Arrival) error {
	a.done = make(chan error, 1)
	if err := c.enqueue(a); err != nil {
		return err
	}
	c.signal()

	timeout := time.NewTimer(submitTimeout)
	defer timeout.Stop()
	select {
	case err := <-a.done:
		return err
	case <-timeout.C:
		return errSlow
	}
}

func (c *Committer) enqueue(a *Arrival) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.stopping:
		return ErrStopped
	case c.bytes+a.size() > maxQueuedBytes:
		return ErrBusy
	}
	c.arrivals = append(c.arrivals, a)
	c.bytes += a.size()
	return nil
}

// Record queues an outcome. The listener hears when it is on disk.
func (c *Committer) Record(o Outcome) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.outcomes = append(c.outcomes, o)
	switch {
	case c.stalled:
	case len(c.outcomes) >= outcomeBatch, o.endsTurn():
		c.signal()
	case len(c.outcomes) == 1:
		c.timer.Reset(outcomeDelay)
	}
}

// Close writes what is queued and stops. An outcome that cannot be written is
// given up, and its delivery is made again after the next start.
func (c *Committer) Close() {
	c.mu.Lock()
	c.stopping = true
	c.mu.Unlock()
	c.signal()
	<-c.done
	c.counting.Wait()
}

// keepCounts writes the roll-ups from time to time, and once more at the end.
func (c *Committer) keepCounts() {
	for last := false; !last; {
		select {
		case <-c.done:
			last = true
		case <-time.After(rollupEvery):
		}
		ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
		if err := c.store.writeRollups(ctx); err != nil {
			c.log.Warn("cannot write the counts for charts", "error", err)
		}
		cancel()
	}
}

func (c *Committer) signal() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *Committer) run() {
	defer close(c.done)
	defer c.timer.Stop()
	for range c.wake {
		arrivals, outcomes := c.take()
		if len(arrivals)+len(outcomes) > 0 {
			c.commit(arrivals, outcomes)
		}

		c.mu.Lock()
		more := len(c.arrivals) > 0 || len(c.outcomes) > 0 && !c.stalled && (c.stopping || len(outcomes) == maxBatchItems)
		stopping := c.stopping
		c.mu.Unlock()
		if more {
			c.signal()
		} else if stopping {
			return
		}
	}
}

// take removes the next batch from the queue. No two of its arrivals share a
// key, so a repeat is judged only against what is already on disk.
func (c *Committer) take() (arrivals []*Arrival, outcomes []Outcome) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.timer.Stop()

	var bytes int64
	keys := make(map[[len(model.Key{}.Hash)]byte]bool, min(len(c.arrivals), maxBatchItems))
	c.arrivals = slices.DeleteFunc(c.arrivals, func(a *Arrival) bool {
		if len(arrivals) == maxBatchItems || bytes > maxBatchBytes ||
			slices.ContainsFunc(a.Keys, func(k model.Key) bool { return keys[k.Hash] }) {
			return false
		}
		for _, k := range a.Keys {
			keys[k.Hash] = true
		}
		bytes += a.size()
		arrivals = append(arrivals, a)
		return true
	})

	n := min(len(c.outcomes), maxBatchItems)
	outcomes, c.outcomes = c.outcomes[:n:n], c.outcomes[n:]
	return arrivals, outcomes
}

// commit writes one batch. If its data may be at fault it is halved, so that a
// bad item fails alone.
func (c *Committer) commit(arrivals []*Arrival, outcomes []Outcome) {
	ctx, cancel := context.WithTimeout(context.Background(), batchTimeout)
	defer cancel()
	var accepted []*Arrival
	began := time.Now()
	err := c.store.backend.Batch(ctx, func(b Batch) (err error) {
		fences := lockFences(b, outcomes)
		if accepted, err = c.store.admit(b, arrivals); err != nil {
			return err
		}
		return c.store.writeTraffic(b, accepted, outcomes, fences)
	})

	switch splittable := err != nil && c.store.backend.DataFault(err); {
	case splittable && len(arrivals) > 0 && len(outcomes) > 0:
		c.commit(nil, outcomes)
		c.commit(arrivals, nil)
	case splittable && len(arrivals) > 1:
		c.commit(arrivals[:len(arrivals)/2], nil)
		c.commit(arrivals[len(arrivals)/2:], nil)
	default:
		now := time.Now()
		if c.measure(now.Sub(began), err); err != nil {
			c.log.Error("cannot write to the store", "messages", len(arrivals), "outcomes", len(outcomes), "error", err)
			err = fmt.Errorf("write to the store: %w", err)
		} else {
			c.store.listener.Accepted(accepted)
			c.store.tally.count(accepted, outcomes, now)
		}
		c.answer(arrivals, err)
		c.settle(outcomes, err)
	}
}

func (c *Committer) answer(arrivals []*Arrival, err error) {
	var bytes int64
	for _, a := range arrivals {
		bytes += a.size()
		if err == nil && a.stale {
			c.store.snapshots.drop(a.Snapshot.ID)
			a.done <- ErrStale
		} else {
			a.done <- err
		}
	}
	c.mu.Lock()
	c.bytes -= bytes
	c.mu.Unlock()
}

// settle tells the listener of outcomes that were written, and keeps for
// another try those that were not.
func (c *Committer) settle(outcomes []Outcome, err error) {
	if len(outcomes) == 0 {
		return
	}
	c.mu.Lock()
	wasStalled := c.stalled
	if c.stalled = err != nil; c.stalled {
		c.outcomes = append(outcomes, c.outcomes...)
		c.timer.Reset(stallDelay)
	} else if wasStalled {
		c.signal() // for outcomes that gathered meanwhile, with no timer of their own
	}
	c.mu.Unlock()

	if err == nil {
		c.store.listener.Recorded(outcomes)
	}
	if wasStalled != (err != nil) {
		c.store.listener.Stalled(err != nil)
	}
}
