package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
)

// result is what one run measured.
type result struct {
	rate     float64 // distinct events per second, from the first send to the last delivery
	share    float64 // rate, as a percentage of the relay's just before
	p50, p99 float64 // milliseconds from send to delivery
	cpu      float64 // microseconds per event, over the same time as rate
	peak     float64 // MiB resident
	disk     float64 // bytes in the data directory after the stop, per event
	repeats  float64 // deliveries beyond an event's first
}

// compare runs the relay and Belay in turn, and prints each run as it ends.
func compare(ctx context.Context, o options, s scenario, out io.Writer) error {
	s.events = cmp.Or(o.events, s.events)
	yardstick := s
	yardstick.door = sourceDoor
	printHeading(out, o, s)
	var relays, belays []result
	for run := 1; run <= o.runs; run++ {
		relay, err := measure(ctx, o, yardstick, launchRelay)
		if err != nil {
			return fmt.Errorf("relay, run %d: %w", run, err)
		}
		printRow(out, fmt.Sprint("relay ", run), relay)
		belay, err := measure(ctx, o, s, launchBelay)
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

// measure starts a receiver and a gateway with an empty store, for one run.
func measure(ctx context.Context, o options, s scenario, launch launcher) (result, error) {
	listener, err := listen(ctx)
	if err != nil {
		return result{}, err
	}
	l, receiverURL := newLedger(s.events), "http://"+listener.Addr().String()+"/hooks"
	receiver := &http.Server{Handler: l} //nolint:gosec // Timeouts cost CPU, and only the gateway connects.
	go func() { _ = receiver.Serve(listener) }()
	defer receiver.Close()

	g, err := newGateway(ctx, o.dir)
	if err != nil {
		return result{}, err
	}
	defer func() { _ = os.RemoveAll(g.dir) }()
	args, err := launch(o, s, g, receiverURL)
	if err != nil {
		return result{}, err
	}
	if err := g.start(ctx, args, o.patience); err != nil {
		return result{}, err
	}
	cpu, err := drive(ctx, o, s, g, receiverURL, l)
	peak := peakMiB(g.process.Pid)
	if err := errors.Join(err, g.stop()); err != nil {
		return result{}, g.explain(err)
	}
	r, err := l.result()
	if err != nil {
		return result{}, g.explain(err)
	}
	events := float64(s.events)
	r.share, r.cpu, r.peak, r.disk = unknown, cpu*1e6/events, peak, diskBytes(g.dataDir())/events
	return r, nil
}

// drive puts the load through g, and returns the CPU seconds that it took g.
func drive(ctx context.Context, o options, s scenario, g *gateway, receiverURL string, l *ledger) (float64, error) {
	if err := g.awaitReady(ctx, o.patience); err != nil {
		return 0, err
	}
	if s.door.prepare != nil {
		if err := s.door.prepare(ctx, o, g.address, receiverURL); err != nil {
			return 0, err
		}
	}
	before := cpuSeconds(g.process.Pid)
	if err := send(ctx, o, s, g.address, l); err != nil {
		return 0, err
	}
	err := l.await(ctx, o.patience)
	return cpuSeconds(g.process.Pid) - before, err
}
