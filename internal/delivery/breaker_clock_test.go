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
