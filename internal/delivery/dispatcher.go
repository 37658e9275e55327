// Package delivery sends what the store says is owed: a lane for each endpoint
// with work, the signing of each attempt, and what follows from its result. It
// knows nothing of how a message came in.
package delivery

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/belay/belay/internal/egress"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/store"
)

// Options are the server settings that bear on attempts.
type Options struct {
	PublicURL   string // what providers that sign the URL have signed, without a trailing slash
	SvixHeaders bool   // also send the signature under Svix's names
	Sockets     int    // how many attempts may be under way in all
}

// A Dispatcher runs the lanes. It is the store's [store.Listener].
//
// One mutex guards every lane. Nothing blocks while holding it, and a lane has
// no goroutine of its own: one is started for each attempt and each read.
type Dispatcher struct {
	store     *store.Store
	committer *store.Committer
	client    *egress.Client
	log       *slog.Logger
	options   Options

	ctx     context.Context // ends attempts that outlast a stop
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	apps    map[model.ID]*application
	sockets pool
	memory  pool
	starved starved
	started bool
	stalled bool
}

// An application groups the lanes that share its part of the pools.
type application struct {
	id              model.ID
	lanes           map[model.ID]*lane
	sockets, memory int64
}

// New returns a Dispatcher that sends nothing until Start.
func New(s *store.Store, c *store.Committer, client *egress.Client, log *slog.Logger, options Options) *Dispatcher {
	d := &Dispatcher{
		store: s, committer: c, client: client, log: log, options: options,
		apps:    map[model.ID]*application{},
		sockets: pool{size: int64(options.Sockets)},
		memory:  pool{size: memoryPool},
	}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	return d
}

// Start begins delivering, with whatever was waiting in the store.
func (d *Dispatcher) Start(ctx context.Context) error {
	d.mu.Lock()
	d.started = true
	d.mu.Unlock()
	backlogs, err := d.store.Backlogs(ctx)
	if err != nil {
		return fmt.Errorf("find waiting deliveries: %w", err)
	}
	for _, backlog := range backlogs {
		d.Owed(backlog)
	}
	return nil
}

// Stop starts no more attempts and waits for those under way. When ctx ends they
// are cut off; such an attempt is not counted, and is made again after a start.
func (d *Dispatcher) Stop(ctx context.Context) {
	d.mu.Lock()
	d.started = false
	d.eachLane(func(l *lane) { l.timer.Stop() })
	d.mu.Unlock()

	defer context.AfterFunc(ctx, d.cancel)()
	d.running.Wait()
	d.cancel()
}

// Accepted hands new messages to their lanes.
func (d *Dispatcher) Accepted(arrivals []*store.Arrival) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.started {
		return
	}
	now := time.Now()
	for _, a := range arrivals {
		for _, delivery := range a.Deliveries {
			if delivery.State == model.Pending {
				l := d.lane(delivery.AppID, delivery.EndpointID)
				l.offer(a.Snapshot, &job{Delivery: delivery, message: a.Message}, now)
				l.advance(now)
			}
		}
	}
}

// Recorded lets lanes forget deliveries whose outcome the store now knows.
func (d *Dispatcher) Recorded(outcomes []store.Outcome) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	for i := range outcomes {
		o := &outcomes[i]
		l := d.lane(o.AppID, o.EndpointID)
		l.release(o.DeliveryID)
		if o.State == model.Pending {
			l.expect(o.DueAt)
			if l.endpoint == nil {
				l.expect(now) // it may have been deleted during the attempt
			}
		}
		if i+1 == len(outcomes) || outcomes[i+1].EndpointID != o.EndpointID {
			l.advance(now)
		}
	}
}

// Stalled pauses every lane while outcomes cannot be written, since an attempt
// made then would be repeated after a crash.
func (d *Dispatcher) Stalled(stalled bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stalled = stalled
	now := time.Now()
	d.eachLane(func(l *lane) { l.advance(now) })
}

// Owed makes sure that an endpoint's lane reads the store by the time given.
func (d *Dispatcher) Owed(backlog store.Backlog) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.started {
		l := d.lane(backlog.AppID, backlog.EndpointID)
		l.expect(backlog.DueAt)
		l.advance(time.Now())
	}
}

// Changed makes an application's lanes read its settings and their work afresh.
func (d *Dispatcher) Changed(app model.ID) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if a := d.apps[app]; a != nil {
		now := time.Now()
		for _, l := range a.lanes {
			l.reset(now)
			l.advance(now)
		}
	}
}

// lane returns an endpoint's lane, making it if there is none.
func (d *Dispatcher) lane(app, endpoint model.ID) *lane {
	a := d.apps[app]
	if a == nil {
		a = &application{id: app, lanes: map[model.ID]*lane{}}
		d.apps[app] = a
	}
	l := a.lanes[endpoint]
	if l == nil {
		l = newLane(d, a, endpoint)
		a.lanes[endpoint] = l
	}
	return l
}

func (d *Dispatcher) removeLane(l *lane) {
	l.removed = true
	delete(l.app.lanes, l.id)
	if len(l.app.lanes) == 0 {
		delete(d.apps, l.app.id)
	}
}

func (d *Dispatcher) eachLane(do func(*lane)) {
	for _, a := range d.apps {
		for _, l := range a.lanes {
			do(l)
		}
	}
}
