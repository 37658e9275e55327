package delivery

import (
	"slices"
	"time"

	"github.com/belay/belay/internal/model"
)

const (
	// tripAfter is how many distinct messages must fail in a row to open a breaker.
	// It doubles each time one opens again within flapTime of closing, as then
	// the messages are more likely at fault than the endpoint.
	tripAfter    = 10
	maxTripAfter = 640
	flapTime     = 30 * time.Second

	minProbeGap = time.Second
	maxProbeGap = 5 * time.Minute
	// clockCheck is how soon a lane that waits to probe notices a step back of the clock.
	clockCheck = 10 * time.Second

	// minParked gives several probes a chance however short the retry schedule is.
	minParked = 10 * time.Second

	// quietOutage is how long a run of failures too short to open the breaker must
	// last to count as an outage.
	quietOutage = time.Minute
	// recoveryGap paces what is brought forward after an outage.
	recoveryGap = 20 * time.Millisecond
)

// A breaker decides when a lane stops spending attempts on a dead endpoint.
type breaker struct {
	model.Health
	saved model.Health

	failed      map[model.ID]struct{} // the messages in the present run of failures
	flaps       int
	closedAt    time.Time
	probedAt    time.Time
	slowedAt    time.Time // when SlowedUntil was last set
	throttledAt time.Time // when the receiver last asked outright for fewer requests

	triedNext bool      // the last probe was an untried delivery
	sweep     bool      // a probe has failed, and some deliveries may have waited too long
	outage    time.Time // the start of one that has ended, until its failures have been brought forward
}

func (b *breaker) succeed(now time.Time) {
	if b.Open() || !b.FailingSince.IsZero() && now.Sub(b.FailingSince) > quietOutage {
		// The store compares wall times, and the clock may have been ahead when it began.
		began := model.Earliest(b.FailingSince.Round(0), now.Add(min(b.FailingSince.Sub(now), 0)).Round(0))
		b.outage = model.Earliest(b.outage, began)
	}
	if b.Open() {
		b.closedAt, b.flaps = now, b.flaps+1
	}
	// A request for quiet outlasts the success of an attempt that was already under way.
	if b.Health = (model.Health{SlowedUntil: b.SlowedUntil}); !b.SlowedUntil.After(now) {
		b.SlowedUntil = time.Time{}
	}
	b.failed, b.sweep = nil, false
}

// fail takes in the failure of an attempt at d that began at the given time.
func (b *breaker) fail(d *model.Delivery, began, now time.Time) {
	switch {
	case b.Open() && began.Before(b.OpenedAt):
		return
	case b.Open():
		b.triedNext, b.sweep = d.Attempts == 0, true
	case d.Free():
		return // or a few poison messages could open it and be brought forward for ever
	default:
		if b.FailingSince.IsZero() {
			b.FailingSince = began
		}
		if b.failed == nil {
			b.failed = map[model.ID]struct{}{}
		}
		if now.Sub(b.closedAt) > flapTime {
			b.flaps = 0
		}
		if b.failed[d.MessageID] = struct{}{}; len(b.failed) < min(tripAfter<<min(b.flaps, 8), maxTripAfter) {
			return
		}
		b.OpenedAt, b.failed, b.triedNext = now, nil, false
	}
	b.probedAt, b.ProbeAt = now, now.Add(probeGap(now.Sub(b.FailingSince)))
}

func probeGap(outage time.Duration) time.Duration {
	return min(max(outage/10, minProbeGap), maxProbeGap)
}

// hurry lets the next probe go soon, since someone may have mended the endpoint.
func (b *breaker) hurry(now time.Time) { b.probeWithin(minProbeGap, now) }

func (b *breaker) probeWithin(gap time.Duration, now time.Time) {
	if b.Open() {
		b.ProbeAt = model.Earliest(b.ProbeAt, model.Latest(now, b.probedAt.Add(gap)))
	}
}

// probeDue reports whether it is time for a probe. An inherited outage is measured
// by the wall clock, so the gap shrinks if that turns out to have been ahead.
func (b *breaker) probeDue(now time.Time) bool {
	b.FailingSince = model.Earliest(b.FailingSince, now)
	b.probeWithin(probeGap(now.Sub(b.FailingSince)), now)
	return !b.ProbeAt.After(now)
}

// takeOver starts from what an earlier owner had stored.
func (b *breaker) takeOver(health model.Health, now time.Time) {
	if health.Open() {
		// By the monotonic clock and never ahead, or fail would take every probe for
		// an attempt from before the opening, and leave no gap after it.
		health.OpenedAt = now.Add(min(health.OpenedAt.Sub(now), 0))
	}
	b.Health, b.saved, b.slowedAt = health, health, now
	b.hurry(now)
}

// unsaved returns the health if it has changed since it was last asked for.
func (b *breaker) unsaved() *model.Health {
	if b.Health == b.saved {
		return nil
	}
	b.saved = b.Health
	return new(b.Health)
}

// expired reports whether the open breaker has kept a delivery waiting for as
// long as the rest of its schedule would have lasted.
func (b *breaker) expired(d model.Delivery, e *model.Endpoint, now time.Time) bool {
	// Each is measured apart, as some go by the wall clock. A receiver that asks for patience is not down.
	waited := min(now.Sub(d.DueAt), now.Sub(d.PlannedAt), now.Sub(b.OpenedAt), now.Sub(e.ResumedAt), now.Sub(b.throttledAt))
	// One that fell due after the last probe might itself be the one that succeeds.
	return !d.Manual() && waited > now.Sub(b.probedAt) && waited > max(e.RetrySchedule().Remaining(d.Failures), minParked)
}

// chooseProbe picks from deliveries that are due, latest first. A resend is what
// someone is waiting for. Next best is the latest untried one, which spends
// nothing but its first attempt and is least likely to be poison; but after one
// of those has failed a retry gets a turn, as some receivers fail all first tries.
func (b *breaker) chooseProbe(due []model.Delivery) model.Delivery {
	i := slices.IndexFunc(due, func(d model.Delivery) bool { return d.Manual() })
	if i < 0 {
		i = slices.IndexFunc(due, func(d model.Delivery) bool { return d.Attempts > 0 == b.triedNext })
	}
	return due[max(i, 0)]
}

// learn takes in the result of an attempt.
func (l *lane) learn(snapshot *model.Snapshot, e *model.Endpoint, j *job, r result, now time.Time) {
	b, wasOpen := &l.breaker, l.breaker.Open()
	if r.Succeeded() {
		b.succeed(now)
	} else {
		b.fail(&j.Delivery, r.began, now)
		l.slowDown(r, now)
	}
	l.setFailing(!r.Succeeded())
	l.window.observe(r, e.MaxInFlight(), now)
	if !b.outage.IsZero() || b.sweep {
		l.expect(now)
	}
	switch {
	case b.Open() && !wasOpen:
		l.window.size = 1
		l.reset(now)
		l.d.log.Warn("breaker opened; only probes are sent until one succeeds", "app", snapshot.Label(), "endpoint", e.Label())
	case wasOpen && !b.Open():
		l.window.wary = 0
		l.d.log.Info("breaker closed", "app", snapshot.Label(), "endpoint", e.Label())
	}
}

// inherit takes over what an earlier owner had learnt of the endpoint.
func (l *lane) inherit(health model.Health, now time.Time) {
	l.breaker.takeOver(health, now)
	l.setFailing(true)
	if health.Open() {
		l.window.size = 1
		l.reset(now)
	}
}

// readsWhileOpen reports whether a lane with an open breaker has reason to read now.
func (l *lane) readsWhileOpen(now time.Time) bool {
	switch {
	case len(l.queue) > 0 || l.inFlight > 0:
		return false
	case l.breaker.sweep || l.breaker.probeDue(now):
		return true
	}
	l.wakeAt(model.Earliest(l.breaker.ProbeAt, now.Add(clockCheck)), now)
	return false
}

// pickWhileOpen ends what has waited too long, and takes one probe if it is
// time. The page has the first deliveries to fall due, and lastDue the latest.
func (r *read) pickWhileOpen(page, lastDue []model.Delivery, now time.Time) {
	b := &r.breaker
	if len(page) > r.limit {
		r.expect(page[r.limit].DueAt)
	}
	sweep := b.sweep
	b.sweep = false
	for _, delivery := range slices.Backward(page) {
		switch {
		case r.holds(delivery):
		case sweep && b.expired(delivery, r.endpoint, now):
			r.end(delivery, model.Failed, model.ReasonParked)
			b.sweep = len(page) > r.limit
		default:
			r.expect(delivery.DueAt)
			lastDue = append(lastDue, delivery)
		}
	}
	due := slices.DeleteFunc(lastDue, func(d model.Delivery) bool { return d.DueAt.After(now) || r.holds(d) })
	if len(due) > 0 && len(r.queue) == 0 && r.inFlight == 0 && !b.ProbeAt.After(now) {
		r.take(b.chooseProbe(due), now)
	}
}
