package retention

import (
	"time"

	"github.com/belay/belay/internal/store"
)

const (
	// stintTime is how long a stint should keep others from writing.
	stintTime            = 4 * time.Millisecond
	minBudget, maxBudget = 64, 8192
	// restFactor leaves seven eighths of the time to traffic.
	restFactor = 7
	// maxRest keeps one stall of the machine from stopping pruning for long.
	maxRest = time.Second
)

// A pace fits a chore's stints to the machine.
type pace struct{ budget int }

func newPace() pace { return pace{budget: 4 * minBudget} }

// after adapts the budget to what a stint took, and returns how long to rest.
func (p *pace) after(stint store.Stint, span time.Duration) time.Duration {
	// Where a commit is slow, stints shorter than it would only add commits.
	target := max(stintTime, min(stint.Commit, 10*stintTime))
	switch {
	case stint.Work > target:
		p.budget = max(minBudget, p.budget/2, int(int64(p.budget)*int64(target)/int64(stint.Work)))
	case !stint.Done:
		p.budget = min(maxBudget, p.budget+p.budget/4)
	}

	took := stint.Work + stint.Commit
	rest := restFactor * took
	if span > 0 {
		// Going slower than the rows came in would fall behind for ever.
		rest = max(took, min(rest, span-took))
	}
	return min(rest, maxRest)
}
