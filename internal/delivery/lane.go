package delivery

import (
	"runtime"
	"time"

	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/store"
)

// linger is how long a lane without work remembers its window.
const linger = time.Minute

// A job is a delivery in memory.
type job struct {
	model.Delivery
	message *model.Message
}

// cost is the memory that a job is charged.
func (j *job) cost() int64 { return j.Size + 1024 }

// A lane delivers to one endpoint. Each delivery that the endpoint is owed is
// either held by the lane or lies in the store, due no earlier than dueAt. The
// dispatcher's mutex must be held for every method but those run as goroutines.
type lane struct {
	d   *Dispatcher
	app *application
	id  model.ID

	// snapshot and endpoint are nil until the next hand-over or read, whenever
	// the settings may have changed.
	snapshot   *model.Snapshot
	endpoint   *model.Endpoint
	resets     int  // lets a read notice a reset that overtook it
	cancelling bool // the endpoint has been deleted
	halted     bool // nothing is to be pushed, and only a change can end that

	// held is what a read must pass over: the queue, attempts under way, and
	// outcomes that are not yet on disk.
	held      map[model.DeliveryID]struct{}
	queue     []*job
	inFlight  int64
	busySince time.Time // when inFlight was last zero
	memory    int64
	window    window
	breaker   breaker
	throttle  throttle
	slot      slot // reserved from the application's throttle

	dueAt    time.Time // zero if the store has nothing more
	reading  bool
	released []model.DeliveryID // stay held until the read ends, as it may predate their outcome
	readAt   time.Time          // no read before this, after one failed
	need     int64              // the cost of a job that the last read had no memory for

	timer     *time.Timer
	timerAt   time.Time
	idleSince time.Time
	starved   bool
	removed   bool
}

func newLane(d *Dispatcher, app *application, id model.ID) *lane {
	l := &lane{d: d, app: app, id: id, held: map[model.DeliveryID]struct{}{}, window: newWindow()}
	l.timer = time.AfterFunc(linger, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		l.timerAt = time.Time{}
		l.advance(time.Now())
	})
	return l
}

// offer takes a new delivery into memory if the lane has caught up and has
// room. Otherwise it is read from the store in its turn.
func (l *lane) offer(snapshot *model.Snapshot, j *job, now time.Time) {
	if l.holds(j.Delivery) {
		return // a read found it first
	}
	if l.snapshot != nil && l.snapshot.Revision < snapshot.Revision {
		l.reset(now)
	}
	if l.snapshot == nil {
		l.snapshot, l.endpoint = snapshot, snapshot.Endpoint(l.id)
	}
	behind := l.reading || !l.dueAt.IsZero() && !l.dueAt.After(now)
	// One with an ordering key might overtake another, so the store says when it is due.
	// One from before the tenure may have been sent by the last owner since.
	if behind || j.MessageID < l.app.tenure.firstID || !pushable(l.endpoint) || l.breaker.Open() || j.OrderKey.Hash != 0 ||
		l.snapshot.AwaitsHold(j.MessageID) || j.DueAt.After(now) || len(l.queue) >= l.readAhead() || !l.hold(j, now) {
		l.expect(j.DueAt)
		return
	}
	l.queue = append(l.queue, j)
}

// expect notes that the store has a delivery due at the given time.
func (l *lane) expect(dueAt time.Time) { l.dueAt = model.Earliest(l.dueAt, dueAt) }

func (l *lane) holds(delivery model.Delivery) bool {
	_, ok := l.held[delivery.DeliveryID]
	return ok
}

// hold sets memory aside for a job, if the lane's share allows.
func (l *lane) hold(j *job, now time.Time) bool {
	if !l.hasMemory(j.cost(), now) {
		return false
	}
	l.useMemory(j.cost())
	l.held[j.DeliveryID] = struct{}{}
	return true
}

// release ends the hold on a delivery, which a read may then find again.
func (l *lane) release(id model.DeliveryID) {
	if l.reading {
		l.released = append(l.released, id)
	} else {
		delete(l.held, id)
	}
}

// giveBack leaves jobs that were never sent to the store.
func (l *lane) giveBack(jobs []*job) {
	for _, j := range jobs {
		l.useMemory(-j.cost())
		l.release(j.DeliveryID)
		l.expect(j.DueAt)
	}
}

// reset forgets the endpoint's settings and the work queued under them.
func (l *lane) reset(now time.Time) {
	l.resets++
	l.snapshot, l.endpoint, l.halted, l.need = nil, nil, false, 0
	l.giveBack(l.queue)
	l.queue = nil
	if !l.dueAt.IsZero() {
		l.expect(now) // a deleted endpoint's deliveries end now, not when due
	}
}

func pushable(e *model.Endpoint) bool { return e != nil && !e.Stopped() && !e.Pull }

// advance does whatever the lane can do now, and arranges to be called again
// when it can do more. Call it after every change to the lane.
func (l *lane) advance(now time.Time) {
	if l.removed || l.d.stopping || l.d.stalled || l.d.lapsed(now) || !l.app.tenure.lets(l, now) {
		return
	}
	for len(l.queue) > 0 && l.inFlight < l.window.limit(l.endpoint.MaxInFlight()) && l.inPace(now) && l.takeSocket(now) {
		l.spendPace(now)
		if l.inFlight == 1 {
			l.busySince = now
		}
		j := l.queue[0]
		l.queue[0], l.queue = nil, l.queue[1:]
		snapshot, endpoint := l.snapshot, l.endpoint
		l.app.tenure.busy++
		l.d.running.Go(func() { l.send(snapshot, endpoint, j) })
	}

	switch {
	case l.dueAt.IsZero() && len(l.held) == 0 && !l.reading:
		l.rest(now)
		return
	case l.dueAt.IsZero() || l.reading || l.halted:
	case l.dueAt.After(now):
		l.wakeAt(l.dueAt, now)
	case l.readAt.After(now):
		l.wakeAt(l.readAt, now)
	default:
		l.startRead(now)
	}
	l.idleSince = time.Time{}
}

// rest removes a lane that has had no work for a while.
func (l *lane) rest(now time.Time) {
	if l.breaker.Health != (model.Health{}) {
		return // only a success or a deletion clears that
	}
	if l.idleSince.IsZero() {
		l.idleSince = now
	}
	if until := l.idleSince.Add(linger); until.After(now) {
		l.wakeAt(until, now)
	} else {
		l.remove()
	}
}

func (l *lane) remove() {
	l.removed = true
	l.timer.Stop()
	delete(l.app.lanes, l.id)
	if len(l.app.lanes) == 0 {
		delete(l.app.tenure.apps, l.app.id)
	}
}

// wakeAt makes sure that advance runs by the given time.
func (l *lane) wakeAt(at, now time.Time) {
	// Due times follow the wall clock, which can jump while a timer sleeps.
	wait := min(at.Sub(now), linger)
	if at = now.Add(wait); l.timerAt.IsZero() || at.Before(l.timerAt) {
		l.timerAt = at
		l.timer.Reset(wait)
	}
}

// send makes one attempt and hands its outcome to the committer.
func (l *lane) send(snapshot *model.Snapshot, endpoint *model.Endpoint, j *job) {
	growStack()
	r := l.d.attempt(l.app.tenure.ctx, snapshot, endpoint, j)
	now := time.Now()

	l.d.mu.Lock()
	defer l.d.mu.Unlock()
	defer l.app.tenure.done()
	l.useSockets(-1)
	l.useMemory(-j.cost())
	if r.cutOff {
		return
	}
	l.learn(snapshot, endpoint, j, r, now)
	if r.delivery.State == model.Pending && r.retryAfter > 0 {
		r.delivery.DueAt = model.Latest(r.delivery.DueAt, l.breaker.SlowedUntil)
	}
	l.record(store.Outcome{Delivery: r.delivery, Attempt: r.Attempt})
	l.advance(now)
}

// record hands the outcome of a held delivery to the committer.
func (l *lane) record(o store.Outcome) {
	o.Lease, o.Health = l.app.tenure.ShardLease, l.breaker.unsaved()
	l.app.tenure.busy++
	l.d.committer.Record(o)
}

// recorded lets go of a delivery whose outcome is on disk.
func (l *lane) recorded(o *store.Outcome, now time.Time) {
	l.release(o.DeliveryID)
	if o.State == model.Pending {
		l.expect(o.DueAt)
	}
	// Either the endpoint may have been deleted during the attempt, or another
	// delivery has its turn.
	if o.State == model.Pending && l.endpoint == nil || o.State != model.Pending && o.OrderKey.Hash != 0 {
		l.expect(now)
	}
}

// growStack gives a new goroutine the stack that an attempt needs while there is
// little to copy. Left alone, it would grow twice, from deep inside.
//
//go:noinline
func growStack() {
	var room [6 << 10]byte
	runtime.KeepAlive(&room)
}
