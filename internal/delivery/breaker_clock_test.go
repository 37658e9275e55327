package delivery

import (
	"testing"
	"time"

	"github.com/belay/belay/internal/model"
)

func TestAnInheritedBreakerKeepsItsGapThroughAStepOfTheClock(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct{ stored, corrected time.Duration }{
		// Each is how far the stored times seem to lie from the present.
		"the clock was ahead at the probe": {stored: -time.Hour, corrected: -time.Second},
		"it was ahead at the opening":      {stored: time.Hour, corrected: time.Hour},
	} {
		var b breaker
		opened := now.Round(0).Add(c.stored)
		b.takeOver(model.Health{FailingSince: opened, OpenedAt: opened, ProbeAt: opened}, now)
		if !b.probeDue(now) {
			t.Errorf("%s: the first probe must wait", name)
		}
		b.fail(new(model.Delivery), now, now)
		b.FailingSince = now.Round(0).Add(c.corrected)
		if b.probeDue(now.Add(minProbeGap/2)) || !b.probeDue(now.Add(minProbeGap)) {
			t.Errorf("%s: the next probe comes after %v, want %v", name, b.ProbeAt.Sub(now), minProbeGap)
		}
	}
}

func TestAnOutageDatedAheadStillLengthensTheGapAndEndsWithAFreeTry(t *testing.T) {
	now := time.Now()
	ahead := now.Round(0).Add(time.Hour)
	var open, ended breaker
	open.takeOver(model.Health{FailingSince: ahead, OpenedAt: ahead}, now)
	ended = open
	open.probeDue(now)
	later := now.Add(10 * time.Minute)
	if open.fail(new(model.Delivery), later, later); open.ProbeAt.Sub(later) != time.Minute {
		t.Errorf("ten minutes on, the gap is %v", open.ProbeAt.Sub(later))
	}
	if ended.succeed(now); ended.outage.After(now.Round(0)) {
		t.Errorf("what failed since %v is brought forward", ended.outage)
	}
}

func TestAnEditDatedAheadDoesNotEndASlowDown(t *testing.T) {
	now := time.Now()
	for edited, ends := range map[time.Duration]bool{-time.Hour: false, 0: true, time.Second: true, time.Hour: false} {
		b := breaker{Health: model.Health{SlowedUntil: now.Add(time.Minute)}, slowedAt: now.Add(-time.Second)}
		if b.heedEdit(now.Add(edited), now); b.SlowedUntil.IsZero() != ends {
			t.Errorf("an edit at %v: ended is %v", edited, !ends)
		}
	}
}
