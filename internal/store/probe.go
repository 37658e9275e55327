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
		return tx.exec(ctx, `UPDATE belay.probes SET probed_at = $1`, micros(time.Now()))
	})
	s.probe.at = time.Now()
	return s.probe.err
}
