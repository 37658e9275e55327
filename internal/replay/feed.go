package replay

import (
	"cmp"
	"math"
	"time"

	"github.com/belay/belay/internal/model"
)

const (
	// horizon is how much of an endpoint's time a replay may have queued, beyond
	// the attempts under way. That is how long a live message can wait behind it.
	horizon = 100 * time.Millisecond
	maxDue  = 4000
	maxStep = model.MaxPageLimit
	// idleFeed is the wait for an endpoint that has taken nothing of late.
	idleFeed = 500 * time.Millisecond
)

// A feed keeps an endpoint just busy, by watching how fast it takes what is due.
type feed struct {
	due       int
	rate      float64 // deliveries a second, smoothed
	countedAt time.Time
	movedAt   time.Time
}

// room returns how many deliveries may be added to those that are due,
// among which the task's own count even while they wait behind an ordering key.
func (f *feed) room(snapshot *model.Snapshot, e *model.Endpoint, due int, now time.Time) int {
	if taken := f.due - due; f.countedAt.IsZero() {
		f.movedAt = now
	} else if elapsed := now.Sub(f.countedAt).Seconds(); elapsed > 0 {
		weight := 1 - math.Exp(-elapsed/(2*horizon.Seconds()))
		if f.rate += weight * (float64(max(taken, 0))/elapsed - f.rate); taken > 0 {
			f.movedAt = now
		}
	}
	f.due, f.countedAt = due, now

	underWay := min(e.MaxInFlight(), cmp.Or(e.ThrottleRate, math.MaxInt), cmp.Or(snapshot.ThrottleRate, math.MaxInt))
	if e.Pull {
		underWay = maxStep // what is due is the next batch
	}
	// One more than can be under way, as the last one counts as due until it is on record.
	target := min(underWay+1+int(f.rate*horizon.Seconds()), maxDue)
	return min(max(target-due, 0), maxStep)
}

func (f *feed) wait(now time.Time) time.Duration {
	return min(max(now.Sub(f.movedAt)/10, feedEvery), idleFeed)
}
