package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"

	"github.com/belay/belay"
)

// result is what one run measured.
type result struct {
	rate        float64 // distinct deliveries a second, from the first send to the last of them
	share       float64 // rate, as a percentage of the relay's just before
	ofEmpty     float64 // rate, as a percentage of that on an empty store just before
	p50, p99    float64 // milliseconds from send to delivery
	cpu, dbCPU  float64 // microseconds per event, over the same time as rate
	peak        float64 // MiB resident, added up over the gateway's processes
	disk, wal   float64 // bytes per event, by which the data and PostgreSQL's log have grown after the stop
	repeats     float64 // deliveries beyond the first of an event to an endpoint
	relayedRate float64
}

// compare measures a load on the relay and on the gateway in turn.
func (l *lab) compare(ctx context.Context, c benchCase, report *report) error {
	var history *storage
	if l.stored > 0 {
		var err error
		if history, err = l.history(ctx, c.on); err != nil {
			return err
		}
	}
	// The relay makes as many deliveries, of the same size and to the same kind of receiver.
	yardstick := benchCase{events: c.events * c.endpoints, rate: c.rate, size: c.size, tls: c.tls, delay: c.delay, door: relayDoor, flow: live, endpoints: 1}
	if c.events = cmp.Or(l.events, c.events); c.on == onOther {
		c.door = otherDoor
	}
	var results []result
	for n := 1; n <= l.runs; n++ {
		relay, err := l.measure(ctx, yardstick, nil)
		if err != nil {
			return fmt.Errorf("relay, run %d: %w", n, err)
		}
		report.detail(fmt.Sprint("relay, run ", n), relay)
		got, err := l.measureEmpty(ctx, c)
		if empty := got; err == nil && history != nil {
			report.detail(fmt.Sprint("empty, run ", n), empty)
			if got, err = l.measure(ctx, c, history); c.rate == 0 {
				got.ofEmpty = 100 * got.rate / empty.rate
			}
		}
		if err != nil {
			return fmt.Errorf("run %d: %w", n, err)
		}
		if c.rate == 0 {
			got.share, got.relayedRate = 100*got.rate/relay.rate, relay.rate
		}
		report.detail(fmt.Sprint(c.title(), ", run ", n), got)
		results = append(results, got)
	}
	report.load(c.title(), median(results))
	return nil
}

func (l *lab) measureEmpty(ctx context.Context, c benchCase) (result, error) {
	if c.on == onOther {
		return l.measure(ctx, c, nil)
	}
	s, err := l.emptyStorage(ctx, c.on)
	if err != nil {
		return result{}, err
	}
	defer s.close()
	return l.measure(ctx, c, s)
}

// A run is one load on one gateway.
type run struct {
	benchCase
	cleanup
	lab      *lab
	storage  *storage // nil unless it is Belay
	mailbox  string   // names the source, or begins the applications' uids
	receiver *receiver
	nodes    []*gateway // events are sent to the first
	outbox   *database
	embedded *belay.Gateway
	sentByID sync.Map // of events, for tailDoor

	cpu, dbCPU   float64 // seconds, when the clock started
	endProfile   func() error
	startPullers func()
}

func (l *lab) measure(ctx context.Context, c benchCase, s *storage) (result, error) {
	r := &run{benchCase: c, lab: l, storage: s, mailbox: "github"}
	defer r.close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if s == nil {
		return r.drive(ctx)
	}
	if !s.filledAt.IsZero() { // so nothing that an earlier run left can arrive
		r.mailbox = fmt.Sprint("run", rand.Uint32())
	}
	diskBefore, walBefore, err := s.size(ctx)
	if err != nil {
		return result{}, err
	}
	got, err := r.drive(ctx)
	if err == nil && c.crossNode {
		err = s.db.checkCrossed(ctx, c.events)
	}
	if err != nil {
		return result{}, err
	}
	disk, wal, err := s.size(ctx)
	got.disk, got.wal = (disk-diskBefore)/float64(c.events), (wal-walBefore)/float64(c.events)
	return got, err
}

// drive starts the gateway, puts the load through it, and stops it.
func (r *run) drive(ctx context.Context) (result, error) {
	if err := r.startReceiver(ctx); err != nil {
		return result{}, err
	}
	var got result
	err := r.door.open(ctx, r)
	if err == nil {
		got, err = r.load(ctx)
	}
	close(r.receiver.released)
	client.CloseIdleConnections()
	for _, g := range slices.Backward(r.nodes) { // a command before its server
		err = g.explain(errors.Join(err, g.stop()))
	}
	if err == nil {
		err = r.receiver.ledger.Load().check()
	}
	got.repeats = float64(r.receiver.ledger.Load().repeats.Load())
	return got, err
}

func (r *run) load(ctx context.Context) (result, error) {
	var pullers sync.WaitGroup
	defer pullers.Wait()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	r.startPullers = func() {
		for range r.pullers {
			pullers.Go(func() { fail(r.pull(ctx)) })
		}
	}
	if err := r.flow(ctx, r); err != nil {
		return result{}, err
	}
	l := r.receiver.ledger.Load()
	if err := l.await(ctx, r.lab.patience); err != nil {
		return result{}, err
	}
	cpu, dbCPU := r.cpuSeconds()
	got, perEvent := l.result(), 1e6/float64(r.events)
	got.cpu, got.dbCPU, got.peak = (cpu-r.cpu)*perEvent, (dbCPU-r.dbCPU)*perEvent, r.total(peakMiB)
	got.share, got.ofEmpty, got.relayedRate, got.disk, got.wal = unknown, unknown, unknown, unknown, unknown
	return got, r.endProfile()
}

// startClock marks where the part of a flow that counts begins.
func (r *run) startClock(ctx context.Context) {
	path := ""
	if r.storage != nil {
		path = r.lab.profilePath(r.benchCase)
	}
	r.endProfile = r.nodes[0].profile(ctx, path, r.lab.patience)
	r.cpu, r.dbCPU = r.cpuSeconds()
}

func (r *run) cpuSeconds() (gateway, database float64) {
	database = unknown
	if s := r.storage; s != nil && s.db != nil && s.db.pid != 0 {
		database = total([]int{s.db.pid}, cpuSeconds)
	}
	return r.total(cpuSeconds), database
}

// total adds up a figure over the gateway's processes.
func (r *run) total(figure func(pid int) float64) (sum float64) {
	if r.embedded != nil { // this process's children are not the gateway's
		return figure(os.Getpid())
	}
	for _, g := range r.nodes {
		sum += total(g.pids, figure)
	}
	return sum
}

func (r *run) startBelay(ctx context.Context, config string) error {
	return r.add(r.lab.startBelay(ctx, r.storage, config))
}

func startRelay(ctx context.Context, r *run) error {
	return r.add(r.lab.start(ctx, nil, serves, func(g *gateway) ([]string, error) {
		self, err := os.Executable()
		return []string{self, relayCommand, g.address, r.receiver.url(0), r.receiver.ca}, err
	}))
}

func (r *run) add(g *gateway, err error) error {
	if err == nil {
		r.nodes = append(r.nodes, g)
	}
	return err
}

// destination is the path in the API of the source's first.
func (r *run) destination() string { return "/source/" + r.mailbox + "/destination/e0" }
