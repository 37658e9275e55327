package notify_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"testing"
	"time"

	"github.com/belay/belay/internal/intake"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/notify"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/storetest/stores"
)

type fullDisk struct{ store.Backend }

func (fullDisk) Disk(context.Context) (store.Disk, error) { return store.Disk{Size: 1 << 30}, nil }

func TestANearlyFullDiskStopsNoNotice(t *testing.T) {
	eachRig(t, func(r *rig) {
		r.source(model.Alerts{Silence: time.Minute})
		r.listen(string(model.NoticeAlertRaised))
		full := intake.New(stores.Open(r, fullDisk{r.backend}), r.committer)
		if err := full.CheckDisk(r.Context()); !errors.Is(err, intake.ErrDiskFull) {
			r.Fatalf("got %v, want a full disk", err)
		}
		r.announcer = notify.NewAnnouncer(r.store, full, slog.New(slog.DiscardHandler), notify.Audience{Operators: []string{operator}})
		r.pass(2*time.Minute, time.Minute)
		equal(r, "webhooks", r.story(), "raised")
	})
}

func TestAFailedResendOfWhatStillWaitsIsNoDeadLetter(t *testing.T) {
	eachRig(t, func(r *rig) {
		r.answer(customerURL, http.StatusInternalServerError)
		e := r.endpoint(r.source(model.Alerts{DeadLetters: true}), model.EndpointSettings{URL: customerURL})
		r.listen(string(model.NoticeAlertRaised))
		m := r.send(e)
		r.tick()
		r.must(r.store.Change(r.Context(), func(c *store.Change) error { return c.Resend(r.Context(), e, m.ID) }))
		r.pass(2*time.Minute, time.Minute)
		equal(r, "alerts while it waits", r.story(), "")
		r.pass(10*day, day)
		equal(r, "alerts once its retries are spent", r.story(), "raised")
	})
}
