package model

import "time"

// Health is what an endpoint's lane has learnt from its attempts. The zero value
// is an endpoint whose last attempt, if any, succeeded.
type Health struct {
	FailingSince time.Time
	OpenedAt     time.Time // when the breaker opened; zero while it is closed
	ProbeAt      time.Time // while it is open, when the next probe may go
	SlowedUntil  time.Time // the receiver has asked for nothing before this
}

// Open reports whether the breaker is open, so that only probes are sent.
func (h *Health) Open() bool { return !h.OpenedAt.IsZero() }
