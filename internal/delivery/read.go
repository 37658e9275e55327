package delivery

import (
	"context"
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
	startedAfter int       // resets of the lane
	limit        int       // rows to ask for: those that are held, then the page
	before       time.Time // of due times
	outage       time.Time // if set, what has failed since then is brought forward first
	open         bool      // the breaker is open, so the read looks for a probe and for what has waited too long

	snapshot *model.Snapshot // nil if the application has been deleted
	endpoint *model.Endpoint // nil if it has been deleted
	jobs     []*job
	messages map[model.ID]*model.Message
}

// startRead begins a read once the queue has room for a worthwhile page.
func (l *lane) startRead(now time.Time) {
	room := l.readAhead() - len(l.queue)
	if room < l.readAhead()/2 || len(l.held)-len(l.queue)-int(l.inFlight) > maxUnrecorded {
		return
	}
	if l.breaker.Open() && l.snapshot != nil && !l.readsWhileOpen(now) {
		return
	}
	if l.need > 0 && !l.hasMemory(l.need, now) {
		l.d.starve(l)
		return
	}
	if l.cancelling || l.breaker.sweep {
		room = maxPage // ending deliveries takes no memory
	}
	r := &read{lane: l, startedAfter: l.resets, limit: len(l.held) + min(room, maxPage), outage: l.breaker.outage, open: l.breaker.Open()}
	if r.before = model.Never; l.cancelling {
		r.before = model.Never.Add(time.Second) // those behind others end too
	}
	l.breaker.outage = time.Time{}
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
	if !r.outage.IsZero() {
		if err := r.d.store.BringForward(ctx, r.id, r.outage, time.Now(), recoveryGap); err != nil {
			return err
		}
	}
	var page, lastDue []model.Delivery
	if r.open {
		if lastDue, err = r.d.store.LastDue(ctx, r.id, time.Now(), maxPage); err != nil {
			return err
		}
	}
	// One row more than can be taken tells when to read again.
	if page, r.snapshot, err = r.d.store.Work(ctx, r.app.id, r.id, r.before, r.limit+1); err != nil {
		return err
	}
	if r.snapshot != nil {
		r.endpoint = r.snapshot.Endpoint(r.id)
	}
	if r.endpoint != nil && !pushable(r.endpoint) {
		return nil
	}

	r.d.mu.Lock()
	if r.open && r.endpoint != nil {
		r.pickWhileOpen(page, lastDue, time.Now())
	} else {
		r.pick(page, time.Now())
	}
	r.d.mu.Unlock()

	ids := make([]model.ID, len(r.jobs))
	for i, j := range r.jobs {
		ids[i] = j.MessageID
	}
	r.messages, err = r.d.store.WholeMessages(ctx, ids)
	for _, j := range r.jobs {
		if m := r.messages[j.MessageID]; m != nil && j.Doomed() {
			r.d.options.Refilter(&r.snapshot.Application, r.endpoint, m, &j.Delivery)
		}
	}
	return err
}

// pick holds the deliveries that are due and fit in memory.
func (r *read) pick(page []model.Delivery, now time.Time) {
	for i, delivery := range page {
		switch {
		case i == r.limit && r.endpoint == nil:
			r.expect(now)
		case i == r.limit:
			r.expect(delivery.DueAt)
		case r.holds(delivery):
		case r.endpoint == nil:
			r.end(delivery, model.Canceled, model.ReasonDeleted)
		case delivery.DueAt.After(now) || !r.take(delivery, now):
			r.expect(delivery.DueAt)
			return
		}
	}
}

// take makes a delivery one of the read's jobs, if there is memory for it.
func (r *read) take(delivery model.Delivery, now time.Time) bool {
	j := &job{Delivery: delivery}
	if !r.hold(j, now) {
		r.need = j.cost()
		return false
	}
	r.jobs = append(r.jobs, j)
	return true
}

// finish queues what was loaded, unless the read failed or is out of date.
func (r *read) finish(err error, now time.Time) {
	l := r.lane
	overtaken := l.resets != r.startedAfter || l.snapshot != nil && r.snapshot != nil && l.snapshot.Revision > r.snapshot.Revision
	if err != nil || overtaken {
		l.giveBack(r.jobs)
		l.expect(now)
		if err != nil {
			l.readAt, l.breaker.outage = now.Add(readBackoff), model.Earliest(l.breaker.outage, r.outage)
		} else if l.resets == r.startedAfter {
			l.reset(now) // after a failover, the lane's revision may be one that was lost
		}
		return
	}
	if l.snapshot != nil && (r.snapshot == nil || l.snapshot.Revision < r.snapshot.Revision) {
		l.reset(now)
	}
	l.snapshot, l.endpoint = r.snapshot, r.endpoint
	if r.endpoint == nil {
		if !l.cancelling {
			l.expect(now)
		}
		l.cancelling, l.breaker.Health = true, model.Health{}
	} else if l.halted = !pushable(r.endpoint); l.halted {
		if l.expect(now); r.endpoint.Pull {
			l.breaker = breaker{}
		}
	}
	for _, j := range r.jobs {
		switch j.message = r.messages[j.MessageID]; {
		case j.message == nil:
			l.useMemory(-j.cost())
			l.end(j.Delivery, model.Canceled, model.ReasonErased)
		case r.snapshot.AwaitsHold(j.MessageID):
			l.giveBack([]*job{j})
			l.halted = true // each step of the hold is a change
		case j.Doomed():
			l.useMemory(-j.cost())
			l.end(j.Delivery, model.Failed, j.Reason)
		case j.State != model.Pending:
			l.useMemory(-j.cost())
			l.end(j.Delivery, j.State, j.Reason)
		default:
			l.queue = append(l.queue, j)
		}
	}
}

// end gives a delivery its final state without an attempt.
func (l *lane) end(delivery model.Delivery, state model.State, reason model.Reason) {
	l.held[delivery.DeliveryID] = struct{}{}
	if state == model.Failed && delivery.Doomed() {
		reason = delivery.Reason
	}
	delivery.State, delivery.Reason = state, reason
	l.record(store.Outcome{Delivery: delivery})
}
