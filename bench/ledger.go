package main

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// ledger records when each event of a run left, and when it arrived at each endpoint.
type ledger struct {
	epoch    time.Time
	entries  []entry        // by sequence number
	arrivals []atomic.Int64 // by sequence number and then endpoint; zero until then
	settled  chan struct{}  // closed once the run's outcome is known
	settle   func()

	arrived, repeats, altered atomic.Int64
}

type entry struct {
	checksum atomic.Uint32
	left     atomic.Int64 // by ledger.now; zero until then
}

func newLedger(events, endpoints int) *ledger {
	settled := make(chan struct{})
	return &ledger{
		epoch:    time.Now(),
		entries:  make([]entry, events),
		settled:  settled,
		settle:   sync.OnceFunc(func() { close(settled) }),
		arrivals: make([]atomic.Int64, events*endpoints),
	}
}

func (l *ledger) now() int64 { return max(1, int64(time.Since(l.epoch))) }

// startClock has no effect on an event whose clock is running.
func (l *ledger) startClock(seq int) { l.entries[seq].left.CompareAndSwap(0, l.now()) }

func (l *ledger) sent(seq int, event []byte) {
	l.entries[seq].checksum.Store(crc32.ChecksumIEEE(event))
	l.startClock(seq)
}

// again returns a ledger that expects the same events, none of which has arrived.
func (l *ledger) again() *ledger {
	next := newLedger(len(l.entries), l.endpoints())
	for i := range l.entries {
		next.entries[i].checksum.Store(l.entries[i].checksum.Load())
	}
	return next
}

func (l *ledger) endpoints() int { return len(l.arrivals) / len(l.entries) }

func (l *ledger) receive(endpoint int, body []byte) {
	seq, ok := eventSeq(body)
	switch {
	case !ok, seq < 0, seq >= len(l.entries), endpoint < 0, endpoint >= l.endpoints(), l.entries[seq].checksum.Load() != crc32.ChecksumIEEE(body):
		l.altered.Add(1)
		l.settle()
	case !l.arrivals[seq*l.endpoints()+endpoint].CompareAndSwap(0, l.now()):
		l.repeats.Add(1)
	case l.arrived.Add(1) == int64(len(l.arrivals)):
		l.settle()
	}
}

// await returns when the outcome is known, or nothing has arrived for patience.
func (l *ledger) await(ctx context.Context, patience time.Duration) error {
	for before := int64(-1); before != l.arrived.Load(); {
		before = l.arrived.Load()
		select {
		case <-l.settled:
			return l.check()
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(patience):
		}
	}
	return l.check()
}

// check fails unless every event has arrived everywhere, and nothing else has.
func (l *ledger) check() error {
	if altered := l.altered.Load(); altered > 0 {
		return fmt.Errorf("%d deliveries differ from what was sent", altered)
	}
	if lost := len(l.arrivals) - int(l.arrived.Load()); lost > 0 {
		return fmt.Errorf("%d of %d acknowledged events never arrived", lost, len(l.arrivals))
	}
	return nil
}

// result times a backlog, whose events have no clock of their own, from the ledger's making.
func (l *ledger) result() result {
	first, last := l.entries[0].left.Load(), int64(0)
	delays := make([]time.Duration, len(l.arrivals))
	for i := range l.arrivals {
		left, arrived := l.entries[i/l.endpoints()].left.Load(), l.arrivals[i].Load()
		first, last, delays[i] = min(first, left), max(last, arrived), time.Duration(arrived-left)
	}
	slices.Sort(delays)
	percentile := func(p int) float64 {
		if first == 0 {
			return unknown
		}
		return delays[(len(delays)*p+99)/100-1].Seconds() * 1e3
	}
	return result{
		rate:    float64(len(delays)) / time.Duration(last-first).Seconds(),
		p50:     percentile(50),
		p99:     percentile(99),
		repeats: float64(l.repeats.Load()),
	}
}
