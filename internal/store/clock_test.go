package store_test

import (
	"testing"
	"time"

	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/store"
)

func TestAStepBackOfTheClockDelaysOnlyWhatWasMeantForLater(t *testing.T) {
	eachTraffic(t, func(t *traffic) {
		const step = time.Hour
		now := time.Now()
		ahead := now.Add(step)
		cases := []struct {
			name      string
			before    model.Delivery
			deliverAt time.Time
			want      time.Time
		}{
			{"untried", model.Delivery{DueAt: ahead}, time.Time{}, now},
			{"a retry", model.Delivery{DueAt: ahead.Add(time.Minute), FailedAt: ahead, Failures: 1}, time.Time{}, now.Add(time.Minute)},
			{"leased", model.Delivery{DueAt: ahead.Add(time.Minute), LeaseID: model.FirstID(ahead)}, time.Time{}, now},
			{"brought forward", model.Delivery{DueAt: ahead, PlannedAt: ahead.Add(step), Failures: 1}, time.Time{}, now},
			{"a retry from before", model.Delivery{DueAt: ahead, FailedAt: now.Add(-step), Failures: 1}, time.Time{}, ahead},
			{"leased before", model.Delivery{DueAt: ahead, LeaseID: model.FirstID(now.Add(-step))}, time.Time{}, ahead},
			{"scheduled", model.Delivery{DueAt: ahead}, ahead, ahead},
		}
		names := map[model.ID]int{}
		for i, c := range cases {
			a := t.arrival()
			a.Message.DeliverAt = c.deliverAt
			t.check(t.committer.Submit(a))
			names[a.Message.ID] = i
			c.before.DeliveryID, c.before.AppID = a.Deliveries[0].DeliveryID, t.endpoint.AppID
			t.committer.Record(store.Outcome{Delivery: c.before})
			<-t.recorded
		}
		// The last process stored a message by the clock that was ahead.
		tx, err := t.backend.Begin(t.Context())
		t.check(err)
		_, err = tx.Exec(t.backend.Rewrite(`INSERT INTO belay.messages (id, app_id, nonce, event_id, event_type, action, options, erase_at)
			SELECT $1, app_id, nonce, event_id, event_type, action, options, erase_at FROM belay.messages LIMIT 1`), model.FirstID(ahead))
		t.check(err)
		t.check(tx.Commit())

		watch := t.WatchClock()
		t.check(watch.Run(t.Context()))
		t.check(watch.Run(t.Context()))
		waiting, _, err := t.Work(t.Context(), t.endpoint.AppID, t.endpoint.ID, model.Never, 10)
		t.check(err)
		t.wantPending(len(cases))
		for _, d := range waiting {
			if c := cases[names[d.MessageID]]; d.DueAt.Sub(c.want).Abs() > time.Second {
				t.Errorf("%s: due in %v, want %v", c.name, d.DueAt.Sub(now), c.want.Sub(now))
			}
		}
	})
}
