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

// calm is how long an alert stays down once it has cleared, so that what flaps is announced seldom.
const calm = 15 * time.Minute

// A Watcher compares how things stand with what has been announced, so it misses
// nothing by having been away. One goroutine at a time may run it.
type Watcher struct {
	store        *store.Store
	log          *slog.Logger
	disableAfter time.Duration // zero is never
	// lookAt spares the store questions about the endpoints that are known to be failing.
	lookAt map[model.AlertID]time.Time
}

// NewWatcher returns a Watcher that disables a customer's endpoint once it has
// failed for disableAfter, unless that is zero.
func NewWatcher(s *store.Store, log *slog.Logger, disableAfter time.Duration) *Watcher {
	return &Watcher{store: s, log: log, disableAfter: disableAfter, lookAt: map[model.AlertID]time.Time{}}
}

// A review is one look at everything.
type review struct {
	*Watcher
	now      time.Time
	unseen   map[model.AlertID]model.Alert
	doomed   []model.Alert // of the endpoints to disable
	bulletin store.Bulletin
}

// Run raises and clears alerts, and disables the endpoints whose time has come.
func (w *Watcher) Run(ctx context.Context) error {
	r := &review{Watcher: w, now: time.Now(), unseen: map[model.AlertID]model.Alert{}}
	alerts, err := w.store.Alerts(ctx)
	if err != nil {
		return fmt.Errorf("read alerts: %w", err)
	}
	for _, a := range alerts {
		r.unseen[a.AlertID] = a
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
		return fmt.Errorf("record alerts: %w", err)
	}
	for _, a := range r.doomed {
		err = errors.Join(err, w.disable(ctx, a))
	}
	return err
}

// take returns the alert that is raised, if one is, and otherwise whether it may be.
func (r *review) take(id model.AlertID) (_ model.Alert, raised, calming bool) {
	a, ok := r.unseen[id]
	if ok && a.Raised() {
		delete(r.unseen, id)
		return a, true, false
	}
	return model.Alert{AlertID: id}, false, ok
}

// tell stores an alert together with the notice of its change.
func (r *review) tell(a model.Alert, n model.Notice) {
	n.AppID, n.EndpointID = a.AppID, a.EndpointID
	r.bulletin.Alerts, r.bulletin.Notices = append(r.bulletin.Alerts, a), append(r.bulletin.Notices, n)
}
