package retention

import (
	"testing"
	"time"

	"github.com/belay/belay/internal/store"
)

func TestStintsSettleAtAFewMillisecondsOnAnyMachine(t *testing.T) {
	for _, perRow := range []time.Duration{time.Microsecond, 10 * time.Microsecond, 50 * time.Microsecond} {
		p := newPace()
		for range 30 {
			p.after(store.Stint{Work: time.Duration(p.budget) * perRow}, 0)
		}
		if took := time.Duration(p.budget) * perRow; took < 3*time.Millisecond || took > 6*time.Millisecond {
			t.Errorf("at %v a row, a stint takes %v", perRow, took)
		}
	}
}

func TestRestsAreLongUnlessPruningWouldFallBehind(t *testing.T) {
	const ms = time.Millisecond
	for span, want := range map[time.Duration]time.Duration{0: 28 * ms, time.Hour: 28 * ms, 20 * ms: 16 * ms, ms: 4 * ms} {
		if got := new(newPace()).after(store.Stint{Work: 3 * ms, Commit: ms}, span); got != want {
			t.Errorf("after rows that came in over %v, it rests %v, want %v", span, got, want)
		}
	}
}
