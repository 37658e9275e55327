package store

import (
	"context"
	"sync"
	"time"
)

const (
	probeLifetime = 250 * time.Millisecond
	probeTimeout  = 2 * time.Second
)

type probe struct {
	mu  sync.Mutex
	at  time.Time
	err error
}

// Probe reports whether the store can commit a write. Anyone may ask, so an
// answer is reused for a moment.
func (s *Store) Probe() error {
	s.probe.mu.Lock()
	defer s.probe.mu.Unlock()
	if time.Since(s.probe.at) < probeLifetime {
		return s.probe.err
	}
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	s.probe.err = s.write(ctx, func(tx session) error {
		// A row of its own, so that no node waits for another's probe.
		id := s.NewID()
		if err := tx.exec(ctx, `INSERT INTO belay.probes (id) VALUES ($1)`, id); err != nil {
			return err
		}
		return tx.exec(ctx, `DELETE FROM belay.probes WHERE id = $1`, id)
	})
	s.probe.at = time.Now()
	return s.probe.err
}
