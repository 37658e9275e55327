// Command bench drives the real binary over HTTP and compares it with a relay
// that stores nothing:
//
//	go run ./bench
//	go run ./bench -scenario ingress -size 16384
//	go run ./bench -scenario send -apps 10000
//	go run ./bench -database postgres -scenario ingress
//	go run ./bench -scenario cross-node
//
// One process holds the senders and the receiver, and everything runs on
// loopback with default settings. Absolute figures drift, so the relay runs
// just before each run of Belay, and the result is the median of their ratios.
// A run fails unless every event is acknowledged and arrives unchanged.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"
)

type options struct {
	scenarios []scenario
	binary    string
	dir       string
	database  string // sqlite, postgres, or a server's URL
	events    int    // zero leaves it to the scenario
	runs      int
	size      int
	apps      int
	// patience is how long any one thing may take: a start, a stop, an answer
	// or the next delivery. It outlasts Belay's first retry.
	patience time.Duration
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := dispatch(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func dispatch(ctx context.Context, args []string, out io.Writer) error {
	if len(args) == 3 && args[0] == relayCommand {
		return serveRelay(ctx, args[1], args[2])
	}
	o, err := parseOptions(args)
	if err != nil {
		return err
	}
	return bench(ctx, o, out)
}

func parseOptions(args []string) (options, error) {
	o := options{patience: 30 * time.Second}
	// The temporary directory is often in memory, where a sync costs nothing.
	const onDisk = "/var/tmp"
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	names := flags.String("scenario", scenarioNames(), "what to measure, separated by commas")
	flags.StringVar(&o.binary, "binary", "", "the belay binary (default: built from this checkout)")
	flags.StringVar(&o.dir, "dir", onDisk, "where Belay's data goes for the length of a run; it should be on a real disk")
	flags.StringVar(&o.database, "database", sqlite,
		"sqlite; postgres, for a throwaway server; or the URL of a server in which each run may create a database of its own")
	flags.IntVar(&o.events, "events", 0, "events per run (default: the scenario's)")
	flags.IntVar(&o.runs, "runs", 3, "runs to take the median of")
	flags.IntVar(&o.size, "size", 1<<10, "bytes per event")
	flags.IntVar(&o.apps, "apps", 1, "applications that the send scenario picks from at random")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q: choose a scenario with -scenario", flags.Arg(0))
	case o.runs < 1, o.apps < 1, o.events < 0:
		return o, errors.New("-runs, -apps and -events must be positive")
	case o.size < minEventSize:
		return o, fmt.Errorf("-size must be at least %d", minEventSize)
	case o.database != sqlite && o.database != throwaway && !isPostgresURL(o.database):
		return o, errors.New("-database must be sqlite, postgres or a postgres:// URL")
	}
	var err error
	o.scenarios, err = findScenarios(*names)
	return o, err
}

func bench(ctx context.Context, o options, out io.Writer) error {
	err := os.MkdirAll(o.dir, 0o755) //nolint:gosec // Under root, PostgreSQL runs as nobody.
	if err == nil {
		o.dir, err = os.MkdirTemp(o.dir, "belay-bench-")
	}
	if err == nil {
		err = os.Chmod(o.dir, 0o711) //nolint:gosec // As above.
	}
	if err != nil {
		return fmt.Errorf("make a directory under -dir: %w", err)
	}
	defer func() { _ = os.RemoveAll(o.dir) }()
	if o.binary == "" {
		o.binary = filepath.Join(o.dir, "belay")
		build := exec.CommandContext(ctx, "go", "build", "-o", o.binary, "github.com/belay/belay/cmd/belay")
		if output, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("build belay (run from the checkout, or pass -binary): %w\n%s", err, output)
		}
	}
	for _, s := range o.scenarios {
		if err := compare(ctx, o, s, out); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return nil
}
