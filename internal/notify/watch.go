package notify

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/store"
)

// calm is how long an alarm stays down once it has cleared, so that what flaps is announced seldom.
const calm = 15 * time.Minute

// A Watcher compares how things stand with what has been announced, so it misses
// nothing by having been away. One goroutine at a time may run it.
type Watcher struct {
	store        *store.Store
	log          *slog.Logger
	disableAfter time.Duration // zero is never
	// lookAt spares the store questions about the endpoints that are known to be failing.
	lookAt map[model.AlarmID]time.Time
}

// NewWatcher returns a Watcher that disables a customer's endpoint once it has
// failed for disableAfter, unless that is zero.
func NewWatcher(s *store.Store, log *slog.Logger, disableAfter time.Duration) *Watcher {
	return &Watcher{store: s, log: log, disableAfter: disableAfter, lookAt: map[model.AlarmID]time.Time{}}
}

// A review is one look at everything.
type review struct {
	*Watcher
	now      time.Time
	unseen   map[model.AlarmID]model.Alarm
	doomed   []model.Alarm // of the endpoints to disable
	bulletin store.Bulletin
}

// Run raises and clears alarms, and disables the endpoints whose time has come.
func (w *Watcher) Run(ctx context.Context) error {
	r := &review{Watcher: w, now: time.Now(), unseen: map[model.AlarmID]model.Alarm{}}
	alarms, err := w.store.Alarms(ctx)
	if err != nil {
		return fmt.Errorf("read alarms: %w", err)
	}
	for _, a := range alarms {
		r.unseen[a.AlarmID] = a
	}
	if err := errors.Join(r.endpoints(ctx), r.sources(ctx)); err != nil {
		return fmt.Errorf("look for trouble: %w", err)
	}
	// What is left has ended its calm, or is of something that is no longer watched.
	for id, a := range r.unseen {
		if a.Raised() || r.now.Sub(a.ClearedAt) >= calm {
			r.bulletin.Forgotten = append(r.bulletin.Forgotten, id)
			delete(w.lookAt, id)
		}
	}
	if err := w.store.Settle(ctx, &r.bulletin); err != nil {
		return fmt.Errorf("record alarms: %w", err)
	}
	for _, a := range r.doomed {
		err = errors.Join(err, w.disable(ctx, a))
	}
	return err
}

// take returns the alarm that is raised, if one is, and otherwise whether it may be.
func (r *review) take(id model.AlarmID) (_ model.Alarm, raised, calming bool) {
	a, ok := r.unseen[id]
	if ok && a.Raised() {
		delete(r.unseen, id)
		return a, true, false
	}
	return model.Alarm{AlarmID: id}, false, ok
}

// tell stores an alarm together with the notice of its change.
func (r *review) tell(a model.Alarm, n model.Notice) {
	n.AppID, n.EndpointID = a.AppID, a.EndpointID
	r.bulletin.Alarms, r.bulletin.Notices = append(r.bulletin.Alarms, a), append(r.bulletin.Notices, n)
}
