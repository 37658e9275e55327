package delivery

import (
	"net/http"
	"time"

	"github.com/belay/belay/internal/model"
)

const (
	// lateness is how far behind its rate a throttle may fall and still catch up.
	// Timers are never exact, and would otherwise hold a high rate well below its limit.
	lateness = 10 * time.Millisecond

	maxRetryAfter = time.Hour
	// strainPause is the gap between attempts when even one at a time is too much.
	strainPause = 250 * time.Millisecond
)

// A throttle spaces attempts evenly. It saves nothing up, so there is no burst.
type throttle struct {
	rate int
	last time.Time
}

// next returns the earliest time for another attempt.
func (t *throttle) next(rate int) time.Time {
	if rate == 0 {
		return time.Time{}
	}
	return t.last.Add(time.Second / time.Duration(rate))
}

// take uses up the next turn, and returns when it is.
func (t *throttle) take(rate int, now time.Time) time.Time {
	if t.rate != rate && t.last.After(now) {
		t.last = now // turns handed out at another rate no longer hold
	}
	if t.rate, t.last = rate, t.next(rate); now.Sub(t.last) > lateness {
		t.last = now
	}
	return t.last
}

// A slot is a lane's turn in its application's throttle. Each lane reserves one
// at a time, so they take turns.
type slot struct {
	at   time.Time
	rate int
}

// inPace reports whether an attempt may start now, as far as the endpoint's
// rate, the application's rate and the receiver's own wishes go.
func (l *lane) inPace(now time.Time) bool {
	l.breaker.heedEdit(l.endpoint.UpdatedAt, now)
	at := model.Latest(l.breaker.SlowedUntil, l.throttle.next(l.endpoint.ThrottleRate))
	if rate := l.snapshot.ThrottleRate; rate > 0 && !at.After(now) {
		// Turns that were missed would all be used at once.
		if l.slot.rate != rate || now.Sub(l.slot.at) > 2*lateness {
			l.slot = slot{l.app.throttle.take(rate, now), rate}
		}
		at = l.slot.at
	}
	if at.After(now) {
		l.wakeAt(at, now)
		return false
	}
	return true
}

// heedEdit ends a slow-down that an edit of the endpoint has followed, as it may be
// another receiver now. An edit that is dated far ahead was made by a wrong clock.
func (b *breaker) heedEdit(editedAt, now time.Time) {
	if editedAt.After(b.slowedAt) && editedAt.Sub(now) < time.Minute {
		b.SlowedUntil = time.Time{}
	}
}

func (l *lane) spendPace(now time.Time) {
	l.throttle.take(l.endpoint.ThrottleRate, now)
	l.slot = slot{}
}

// slowDown holds the whole lane back if a failed attempt's receiver asks for that.
func (l *lane) slowDown(r result, now time.Time) {
	wait := min(r.retryAfter, maxRetryAfter)
	if wait == 0 && r.strained && r.Status != 0 && l.window.size == 1 {
		wait = strainPause
	}
	if r.retryAfter > 0 || r.Status == http.StatusTooManyRequests {
		l.breaker.throttledAt = now.Add(wait)
	}
	if wait > 0 {
		l.breaker.slowedAt = now
		l.breaker.SlowedUntil = model.Latest(l.breaker.SlowedUntil, now.Add(wait))
	}
}
