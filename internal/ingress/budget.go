package ingress

import (
	"container/list"
	"sync"
	"time"
)

const (
	// budgetSize is the memory for all bodies being read or stored. Large ones
	// leave a fifth of it to ordinary events, and the largest that can be allowed fits.
	budgetSize = 96 << 20
	// memoryWait is how long an upload waits for memory before it is refused.
	memoryWait = 5 * time.Second

	// When memory is short, an upload that has taken longer than graceTime and is
	// slower than minRate bytes a second gives way.
	graceTime = time.Second
	minRate   = 1 << 20
)

// A budget bounds the memory that requests hold, verified or not.
type budget struct {
	size int64

	mu      sync.Mutex
	used    int64
	reading list.List     // of *upload, oldest first
	freed   chan struct{} // closed when memory is freed; nil if nobody waits
}

func newBudget(size int64) *budget { return &budget{size: size} }

// take raises what u holds to total, waiting a while if it must.
func (b *budget) take(u *upload, total int64) error {
	var giveUp time.Time
	for {
		freed := b.try(u, total)
		if freed == nil {
			return nil
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(memoryWait)
		} else if time.Now().After(giveUp) {
			return errNoMemory
		}
		select {
		case <-freed:
		case <-time.After(graceTime / 4): // others may have become slow
		case <-u.request.Context().Done():
			return errBroken
		}
	}
}

// try returns nil if it got the memory, or else a channel to wait on.
func (b *budget) try(u *upload, total int64) <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	limit := b.size
	if total > smallBody {
		limit -= b.size / 5
	}
	if short := b.used + total - u.held - limit; short > 0 && total > u.held {
		b.stopReading(u)
		b.cutSlow(short)
		if b.freed == nil {
			b.freed = make(chan struct{})
		}
		return b.freed
	}
	b.used += total - u.held
	u.held = total
	if u.reading == nil {
		u.reading = b.reading.PushBack(u)
		u.readingSince = time.Now()
	}
	return nil
}

// cutSlow ends slow uploads until they will have freed n bytes. Without it, a
// few senders who stall could shut out all others.
func (b *budget) cutSlow(n int64) {
	for e := b.reading.Front(); e != nil && n > 0; {
		u := e.Value.(*upload)
		e = e.Next()
		age := time.Since(u.readingSince)
		if age < graceTime {
			return
		}
		if float64(u.received.Load()) < age.Seconds()*minRate {
			b.stopReading(u)
			u.cut()
			n -= u.held
		}
	}
}

// shrink lowers what u holds to total, and notes that it is no longer reading.
func (b *budget) shrink(u *upload, total int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stopReading(u)
	if total < u.held && b.freed != nil {
		close(b.freed)
		b.freed = nil
	}
	b.used += total - u.held
	u.held = total
}

func (b *budget) stopReading(u *upload) {
	if u.reading != nil {
		b.reading.Remove(u.reading)
		u.reading = nil
	}
}
