package main

import (
	"context"
	"errors"
	"os"
)

// fleet is the gateways of one run. Events are sent to the first.
type fleet []*gateway

// add starts one more, and waits until it is ready.
func (f *fleet) add(ctx context.Context, o options, s scenario, launch launcher, receiverURL string, db *database) error {
	g, err := newGateway(ctx, o.dir)
	if err != nil {
		return err
	}
	args, err := launch(o, s, g, receiverURL)
	if err != nil {
		return err
	}
	var env []string
	if db != nil {
		env = []string{"BELAY_DATABASE_URL=" + db.url, "BELAY_MASTER_KEY=" + masterKey}
	}
	if err := g.start(ctx, args, env, o.patience); err != nil {
		return err
	}
	*f = append(*f, g)
	return g.awaitReady(ctx, o.patience)
}

func (f fleet) cpuSeconds() (sum float64) {
	for _, g := range f {
		sum += cpuSeconds(g.process.Pid)
	}
	return sum
}

func (f fleet) peakMiB() (peak float64) {
	for _, g := range f {
		peak = max(peak, peakMiB(g.process.Pid))
	}
	return peak
}

func (f fleet) stop() (err error) {
	for _, g := range f {
		err = errors.Join(err, g.stop())
	}
	return err
}

func (f fleet) explain(err error) error {
	for _, g := range f {
		err = g.explain(err)
	}
	return err
}

func (f fleet) remove() {
	for _, g := range f {
		_ = os.RemoveAll(g.dir)
	}
}
