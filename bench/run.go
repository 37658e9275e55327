package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// result is what one run measured.
type result struct {
	rate     float64 // distinct events per second, from the first send to the last delivery
	share    float64 // rate, as a percentage of the relay's just before
	p50, p99 float64 // milliseconds from send to delivery
	cpu      float64 // microseconds per event, over the same time as rate; PostgreSQL's are not counted
	peak     float64 // MiB resident, of the largest node
	wal      float64 // bytes of PostgreSQL's log, per event
	disk     float64 // bytes in the data directory or the schema after the stop, per event
	repeats  float64 // deliveries beyond an event's first
}

// compare runs the relay and Belay in turn, and prints each run as it ends.
func compare(ctx context.Context, o options, s scenario, out io.Writer) error {
	s.events = cmp.Or(o.events, s.events)
	yardstick := s
	yardstick.door, yardstick.crossNode = sourceDoor, false
	if s.crossNode && o.database == sqlite {
		o.database = throwaway
	}
	printHeading(out, o, s)
	var relays, belays []result
	for run := 1; run <= o.runs; run++ {
		relay, err := measure(ctx, o, yardstick, launchRelay, nil)
		if err != nil {
			return fmt.Errorf("relay, run %d: %w", run, err)
		}
		printRow(out, fmt.Sprint("relay ", run), relay)
		belay, err := measureBelay(ctx, o, s)
		if err != nil {
			return fmt.Errorf("belay, run %d: %w", run, err)
		}
		if s.rate == 0 {
			belay.share = 100 * belay.rate / relay.rate
		}
		printRow(out, fmt.Sprint("belay ", run), belay)
		relays, belays = append(relays, relay), append(belays, belay)
	}
	printRow(out, "relay median", median(relays))
	printRow(out, "belay median", median(belays))
	return nil
}

// measureBelay gives one run an empty store.
func measureBelay(ctx context.Context, o options, s scenario) (result, error) {
	if o.database == sqlite {
		return measure(ctx, o, s, launchBelay, nil)
	}
	db, err := newDatabase(ctx, o)
	if err != nil {
		return result{}, err
	}
	r, err := measure(ctx, o, s, launchBelay, db)
	if err == nil && s.crossNode {
		err = db.checkCrossed(ctx, s.events)
	}
	if err == nil {
		r.disk, r.wal, err = db.bytesPerEvent(ctx, s.events)
	}
	return r, errors.Join(err, db.remove())
}

// measure starts a receiver and the gateways for one run. Without PostgreSQL, db is nil.
func measure(ctx context.Context, o options, s scenario, launch launcher, db *database) (result, error) {
	listener, err := listen(ctx)
	if err != nil {
		return result{}, err
	}
	l, receiverURL := newLedger(s.events), "http://"+listener.Addr().String()+"/hooks"
	receiver := &http.Server{Handler: l} //nolint:gosec // Timeouts cost CPU, and only the gateway connects.
	go func() { _ = receiver.Serve(listener) }()
	defer receiver.Close()

	var nodes fleet
	defer func() { nodes.remove() }()
	err = nodes.add(ctx, o, s, launch, receiverURL, db)
	if err == nil && s.crossNode {
		if err = nodes.add(ctx, o, s, launch, receiverURL, db); err == nil {
			err = db.putOwnerLast(ctx, nodes, o.patience)
		}
	}
	var cpu float64
	if err == nil {
		cpu, err = drive(ctx, o, s, nodes, receiverURL, l)
	}
	peak := nodes.peakMiB()
	if err := errors.Join(err, nodes.stop()); err != nil {
		return result{}, nodes.explain(err)
	}
	r, err := l.result()
	if err != nil {
		return result{}, nodes.explain(err)
	}
	events := float64(s.events)
	r.share, r.cpu, r.peak, r.wal, r.disk = unknown, cpu*1e6/events, peak, unknown, diskBytes(nodes[0].dataDir())/events
	return r, nil
}

// drive puts the load through the first node, and returns the CPU seconds that it took them all.
func drive(ctx context.Context, o options, s scenario, nodes fleet, receiverURL string, l *ledger) (float64, error) {
	if s.door.prepare != nil {
		if err := s.door.prepare(ctx, o, nodes[0].address, receiverURL); err != nil {
			return 0, err
		}
	}
	before := nodes.cpuSeconds()
	if err := send(ctx, o, s, nodes[0].address, l); err != nil {
		return 0, err
	}
	err := l.await(ctx, o.patience)
	return nodes.cpuSeconds() - before, err
}
