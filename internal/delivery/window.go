package delivery

import (
	"time"

	"github.com/belay/belay/internal/model"
)

const (
	initialWindow = 4
	// responsiveFor is how long a success vouches for an endpoint.
	responsiveFor = 2 * time.Second
	// quickTime is the longest attempt that neighbours would not notice waiting for.
	quickTime = 250 * time.Millisecond
)

// A window is how many attempts a lane may have under way. It starts small,
// doubles with each round of successes, and halves when the receiver shows
// strain. After that it grows by one a round, until it is well past that size.
type window struct {
	size      int
	wary      int // the size up to which it grows slowly
	successes int // since it last grew

	succeededAt time.Time
	shrunkAt    time.Time
	failing     bool // the last attempt failed
	// quickAt is when the last attempt ended, if it was quick.
	quickAt time.Time
}

func newWindow() window { return window{size: initialWindow} }

func (w *window) limit(concurrency int) int64 { return int64(min(w.size, concurrency)) }

// readAhead is how many jobs are worth keeping in memory behind those under way.
func (l *lane) readAhead() int {
	jobs := min(16*l.window.size, 2*maxPage)
	if l.endpoint != nil {
		for _, rate := range [...]int{l.endpoint.ThrottleRate, l.snapshot.ThrottleRate} {
			if rate > 0 {
				jobs = min(jobs, 2*rate+2)
			}
		}
	}
	return jobs
}

// observe adjusts the window to an attempt's result.
func (w *window) observe(r result, concurrency int, now time.Time) {
	if w.quickAt = now; r.Duration > quickTime {
		w.quickAt = time.Time{}
	}
	switch {
	case r.Succeeded():
		w.succeededAt = now
		if w.successes++; w.size >= w.wary || w.successes >= w.size {
			w.size, w.successes = min(w.size+1, max(concurrency, initialWindow)), 0
		}
	case r.strained && !r.began.Before(w.shrunkAt):
		// Attempts that began before the last shrinking say nothing new.
		strainedAt := min(w.size, concurrency)
		w.size, w.wary, w.successes, w.shrunkAt = max(strainedAt/2, 1), 2*strainedAt, 0, now
	}
}

func (w *window) standing(now time.Time) standing {
	switch {
	case now.Sub(w.succeededAt) < responsiveFor:
		return responsive
	case w.failing:
		return failing
	}
	return unproven
}

// quick reports whether the lane's attempts can be expected to end in a moment.
func (l *lane) quick(now time.Time) bool {
	return !l.window.quickAt.IsZero() && (l.inFlight == 0 || now.Sub(model.Latest(l.window.quickAt, l.busySince)) < quickTime)
}
