package main

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// ledger records when each event of a run left and arrived. It is also the
// receiver's handler.
type ledger struct {
	epoch   time.Time
	entries []entry       // by sequence number
	settled chan struct{} // closed once the run's outcome is known
	settle  func()
	buffers sync.Pool

	arrived, repeats, altered atomic.Int64
}

type entry struct {
	checksum      atomic.Uint32
	left, arrived atomic.Int64 // by ledger.now; zero until then
}

func newLedger(events int) *ledger {
	settled := make(chan struct{})
	return &ledger{
		epoch:   time.Now(),
		entries: make([]entry, events),
		settled: settled,
		settle:  sync.OnceFunc(func() { close(settled) }),
		buffers: sync.Pool{New: func() any { return new(bytes.Buffer) }},
	}
}

func (l *ledger) now() int64 { return max(1, int64(time.Since(l.epoch))) }

// startClock has no effect on an event whose clock is running.
func (l *ledger) startClock(seq int) { l.entries[seq].left.CompareAndSwap(0, l.now()) }

func (l *ledger) sent(seq int, event []byte) {
	l.entries[seq].checksum.Store(crc32.ChecksumIEEE(event))
	l.startClock(seq)
}

func (l *ledger) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	body, _ := l.buffers.Get().(*bytes.Buffer)
	defer l.buffers.Put(body)
	body.Reset()
	if _, err := body.ReadFrom(r.Body); err != nil {
		panic(http.ErrAbortHandler) // half a delivery must not get a 200
	}
	seq, ok := eventSeq(body.Bytes())
	switch {
	case !ok, seq < 0, seq >= len(l.entries), l.entries[seq].checksum.Load() != crc32.ChecksumIEEE(body.Bytes()):
		l.altered.Add(1)
		l.settle()
	case !l.entries[seq].arrived.CompareAndSwap(0, l.now()):
		l.repeats.Add(1)
	case l.arrived.Add(1) == int64(len(l.entries)):
		l.settle()
	}
}

// await returns when the outcome is known, or nothing has arrived for patience.
func (l *ledger) await(ctx context.Context, patience time.Duration) error {
	for before := int64(-1); before != l.arrived.Load(); {
		before = l.arrived.Load()
		select {
		case <-l.settled:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(patience):
		}
	}
	return nil
}

// result fails unless every event arrived, and nothing else did.
func (l *ledger) result() (result, error) {
	if altered := l.altered.Load(); altered > 0 {
		return result{}, fmt.Errorf("%d deliveries differ from what was sent", altered)
	}
	events := len(l.entries)
	if lost := events - int(l.arrived.Load()); lost > 0 {
		return result{}, fmt.Errorf("%d of %d acknowledged events never arrived", lost, events)
	}
	first, last := l.entries[0].left.Load(), int64(0)
	delays := make([]time.Duration, events)
	for i := range l.entries {
		left, arrived := l.entries[i].left.Load(), l.entries[i].arrived.Load()
		first, last, delays[i] = min(first, left), max(last, arrived), time.Duration(arrived-left)
	}
	slices.Sort(delays)
	percentile := func(p int) float64 { return delays[(events*p+99)/100-1].Seconds() * 1e3 }
	return result{
		rate:    float64(events) / time.Duration(last-first).Seconds(),
		p50:     percentile(50),
		p99:     percentile(99),
		repeats: float64(l.repeats.Load()),
	}, nil
}
