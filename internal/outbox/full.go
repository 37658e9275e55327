package outbox

import (
	"log/slog"
	"maps"
	"slices"
	"time"
)

// fullFor is how long the rows of applications at their backlog limit are passed over.
const fullFor = time.Second

// fullApps are the applications at their backlog limit, under all their names,
// so that no row overtakes another by naming its application differently.
//
// They are tried again together, and only some time after the last was found, so
// however many there are, the rows behind theirs are reached.
type fullApps struct {
	now, before map[string]bool
	until       time.Time
}

// names returns those whose rows the next round passes over.
func (f *fullApps) names(now time.Time) []string {
	if now.After(f.until) {
		f.now, f.before = map[string]bool{}, f.now
	}
	return slices.Collect(maps.Keys(f.now))
}

// note takes in a round's rows, and returns how many were refused for a backlog.
func (f *fullApps) note(rows []*row, log *slog.Logger) (refused int64) {
	for _, r := range rows {
		if r.full == nil {
			continue
		}
		if !f.now[r.Application] && !f.before[r.Application] {
			log.Warn("an application's rows wait in the outbox", "reason", r.full.Error())
		}
		for _, name := range r.full.Names {
			f.now[name] = true
		}
		f.until = time.Now().Add(fullFor)
		refused++
	}
	return refused
}
