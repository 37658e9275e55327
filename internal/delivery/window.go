package delivery

import "time"

const (
	initialWindow = 4
	// responsiveFor is how long a success vouches for an endpoint.
	responsiveFor = 2 * time.Second
)

// A window is how many attempts a lane may have under way. It starts small,
// doubles with each round of successes, and halves when the receiver shows strain.
type window struct {
	size        int
	succeededAt time.Time
	shrunkAt    time.Time
	failing     bool // the last attempt failed
}

func newWindow() window { return window{size: initialWindow} }

func (w *window) limit(concurrency int) int64 { return int64(min(w.size, concurrency)) }

// readAhead is how many jobs are worth keeping in memory behind those under way.
func (w *window) readAhead() int { return min(16*w.size, 2*maxPage) }

// observe adjusts the window to an attempt's result.
func (w *window) observe(r result, concurrency int, now time.Time) {
	switch w.failing = !r.Succeeded(); {
	case !w.failing:
		w.size, w.succeededAt = min(w.size+1, max(concurrency, initialWindow)), now
	case r.strained && r.began.After(w.shrunkAt):
		// Attempts that began before the last shrinking say nothing new.
		w.size, w.shrunkAt = max(min(w.size, concurrency)/2, 1), now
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
