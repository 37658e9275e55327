package delivery

import (
	"context"
	"errors"
	"time"

	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/store"
)

const (
	maxPage     = 512
	readTimeout = 30 * time.Second
	readBackoff = 500 * time.Millisecond
	// maxUnrecorded stops reads from running far ahead of the committer.
	maxUnrecorded = 1024
)

// A read pages a lane's backlog in from the store.
type read struct {
	*lane
	resets int
	limit  int // rows to ask for: those that are held, then the page

	snapshot *model.Snapshot // nil if the application has been deleted
	endpoint *model.Endpoint // nil if it has been deleted
	jobs     []*job
	messages map[model.ID]*model.Message
}

// startRead begins a read once the queue has room for a worthwhile page.
func (l *lane) startRead(now time.Time) {
	room := l.window.readAhead() - len(l.queue)
	if room < l.window.readAhead()/2 || len(l.held)-len(l.queue)-int(l.inFlight) > maxUnrecorded {
		return
	}
	if l.need > 0 && !l.hasMemory(l.need, now) {
		l.d.starve(l)
		return
	}
	if l.snapshot != nil && l.endpoint == nil {
		room = maxPage // cancelling takes no memory
	}
	r := &read{lane: l, resets: l.resets, limit: len(l.held) + min(room, maxPage)}
	l.reading, l.dueAt, l.need = true, time.Time{}, 0
	l.app.tenure.busy++
	l.d.running.Go(r.run)
}

func (r *read) run() {
	ctx, cancel := context.WithTimeout(r.app.tenure.ctx, readTimeout)
	defer cancel()
	err := r.load(ctx)
	if err != nil && r.app.tenure.ctx.Err() == nil {
		r.d.log.Error("cannot read waiting deliveries", "endpoint", model.EndpointPrefix.Format(r.id), "error", err)
	}

	r.d.mu.Lock()
	defer r.d.mu.Unlock()
	defer r.app.tenure.done()
	now := time.Now()
	r.finish(err, now)
	r.reading = false
	for _, id := range r.released {
		r.release(id)
	}
	r.released = nil
	r.advance(now)
}

func (r *read) load(ctx context.Context) (err error) {
	r.snapshot, err = r.d.store.CurrentSnapshot(ctx, r.app.id)
	if err == nil {
		r.endpoint = r.snapshot.Endpoint(r.id)
	} else if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if r.endpoint != nil && r.endpoint.OnHold() {
		return nil
	}
	// One row more than can be taken tells when to read again.
	page, err := r.d.store.Pending(ctx, r.id, r.limit+1)
	if err != nil {
		return err
	}
	r.messages, err = r.d.store.WholeMessages(ctx, r.pick(page))
	return err
}

// pick holds the deliveries that are due and fit in memory, and returns their messages' IDs.
func (r *read) pick(page []model.Delivery) (messages []model.ID) {
	r.d.mu.Lock()
	defer r.d.mu.Unlock()
	now := time.Now()
	for i, delivery := range page {
		_, held := r.held[delivery.DeliveryID]
		switch j := (&job{Delivery: delivery}); {
		case i == r.limit:
			r.expect(delivery.DueAt)
		case held:
		case r.endpoint == nil:
			r.held[j.DeliveryID] = struct{}{}
			r.end(j, model.Canceled, model.ReasonDeleted)
		case j.DueAt.After(now):
			r.expect(j.DueAt)
			return messages
		case !r.hold(j, now):
			r.expect(j.DueAt)
			r.need = j.cost()
			return messages
		default:
			r.jobs = append(r.jobs, j)
			messages = append(messages, j.MessageID)
		}
	}
	if r.endpoint == nil && len(page) > r.limit {
		r.expect(now)
	}
	return messages
}

// finish queues what was loaded, unless the read failed or is out of date.
func (r *read) finish(err error, now time.Time) {
	l := r.lane
	overtaken := l.resets != r.resets || l.snapshot != nil && r.snapshot != nil && l.snapshot.Revision > r.snapshot.Revision
	if err != nil || overtaken {
		l.giveBack(r.jobs)
		l.expect(now)
		if err != nil {
			l.readAt = now.Add(readBackoff)
		}
		return
	}
	if l.snapshot != nil && (r.snapshot == nil || l.snapshot.Revision < r.snapshot.Revision) {
		l.reset(now)
	}
	l.snapshot, l.endpoint = r.snapshot, r.endpoint
	if l.parked = r.endpoint != nil && r.endpoint.OnHold(); l.parked {
		l.expect(now)
	}
	for _, j := range r.jobs {
		if j.message = r.messages[j.MessageID]; j.message != nil {
			l.queue = append(l.queue, j)
		} else {
			l.useMemory(-j.cost())
			l.end(j, model.Canceled, model.ReasonErased)
		}
	}
}

// end gives a held delivery its final state without an attempt.
func (l *lane) end(j *job, state model.State, reason string) {
	j.State, j.Reason = state, reason
	l.record(store.Outcome{Delivery: j.Delivery})
}
