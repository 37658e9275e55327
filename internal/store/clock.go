package store

import (
	"context"
	"fmt"
	"time"

	"github.com/belay/belay/internal/model"
)

const (
	// clockSlack is the step that is not worth making up for.
	clockSlack = time.Second
	// sweepRest is how many times as long as a sweep took the next one waits.
	sweepRest = 20
)

// These find the deliveries whose due time was set by a clock that was ahead of
// $1. The last two hold only just after the step, as IDs stay ahead of the clock.
const (
	failedAhead = `(lease_id = 0 AND failed_at > $1)`
	dueAhead    = `(lease_id = 0 AND failed_at = 0 AND failures = 0 AND NOT EXISTS
		(SELECT 1 FROM belay.messages WHERE id = pending.message_id AND options LIKE '%"deliver_at":%'))`
	leasedAhead = `lease_id > $2`
	movedAhead  = `(lease_id = 0 AND planned_at > due_at)`
)

// A ClockWatch keeps deliveries from waiting out a step back of the clock, as
// their due times would have them do.
type ClockWatch struct {
	store *Store
	// newest is the time of the last message that was stored before the start.
	newest time.Time
	// swept is the latest time that the clock was known to have shown at the last sweep.
	swept time.Time
	next  time.Time
}

// WatchClock returns a ClockWatch, which is to be run about once a second.
func (s *Store) WatchClock() *ClockWatch { return &ClockWatch{store: s} }

// Run sweeps if the clock shows an earlier time than it once did. Due times from
// before the step may be written after it, so one sweep is not enough.
func (w *ClockWatch) Run(ctx context.Context) error {
	if w.newest.IsZero() {
		id, err := scanValue[model.ID](w.store.row(ctx, `SELECT coalesce(max(id), 0) FROM belay.messages`))
		if err != nil {
			return fmt.Errorf("find the last message: %w", err)
		}
		w.newest = id.Time()
	}
	shown, now := model.Latest(w.newest, w.store.NewID().Time()), time.Now()
	if shown.Sub(now) < clockSlack || now.Before(w.next) {
		return nil
	}
	if err := w.store.sweepAhead(ctx, now, shown.Sub(w.swept) > clockSlack); err != nil {
		return fmt.Errorf("make up for the clock's step back: %w", err)
	}
	w.swept, w.next = shown, now.Add(sweepRest*time.Since(now))
	return nil
}

// sweepAhead starts the wait for a retry again, and makes the others due.
func (s *Store) sweepAhead(ctx context.Context, now time.Time, justStepped bool) error {
	kinds, lastLease := failedAhead+` OR `+dueAhead+` OR `+leasedAhead, model.FirstID(model.Never)
	if justStepped {
		kinds, lastLease = kinds+` OR `+movedAhead, model.FirstID(now)
	}
	ahead := `due_at > $1 AND due_at < ` + never + ` AND (` + kinds + `)`
	after := micros(now.Add(clockSlack))
	backlogs, err := collect(ctx, s.session, func(row scanner) (Backlog, error) {
		b := Backlog{DueAt: now}
		err := row.Scan(&b.AppID, &b.EndpointID)
		return b, err
	}, `SELECT DISTINCT app_id, endpoint_id FROM belay.pending WHERE `+ahead, after, lastLease)
	if err != nil {
		return err
	}
	for _, b := range backlogs {
		err := s.write(ctx, func(tx session) error {
			return tx.exec(ctx, `UPDATE belay.pending SET planned_at = CASE WHEN failed_at = 0 AND `+movedAhead+` THEN planned_at ELSE 0 END,
				due_at = CASE WHEN `+failedAhead+` THEN due_at - failed_at + $3 ELSE $3 END,
				failed_at = CASE WHEN failed_at > $3 THEN $3 ELSE failed_at END
				WHERE endpoint_id = $4 AND `+ahead, after, lastLease, micros(now), b.EndpointID)
		})
		s.listener.Owed(b) // a commit that reports failure may yet have happened
		if err != nil {
			return err
		}
	}
	return nil
}
