package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"
)

// A survey times reads, one at a time, on a gateway that has a history.
type survey struct {
	*gateway
	cleanup
	lab     *lab
	storage *storage
}

// A probe is one read.
type probe struct {
	name    string
	do      func() error
	prepare func() error // if set, comes before each try, off the clock
	once    bool         // it cannot be repeated
}

type timing struct {
	name          string
	first, median float64 // milliseconds
}

func (l *lab) survey(ctx context.Context, c benchCase, report *report) error {
	history, err := l.history(ctx, c.on)
	if err != nil {
		return err
	}
	began := time.Now()
	g, err := l.startBelay(ctx, history, allowLoopback)
	if err != nil {
		return err
	}
	ready := time.Since(began).Milliseconds()
	s := &survey{gateway: g, lab: l, storage: history}
	timings, err := s.time(ctx, c)
	peak := total(s.pids, peakMiB)
	if c.restarts { // a kept store must not go on with the sources that the case declared
		err = errors.Join(err, s.restart(ctx, "sources: {}\n"))
	}
	s.close()
	client.CloseIdleConnections()

	slices.SortFunc(timings, func(a, b timing) int { return cmp.Compare(b.median, a.median) })
	over := 0
	for over < len(timings) && timings[over].median > c.limit.Seconds()*1e3 {
		over++
	}
	summary := fmt.Sprintf("%d timed; the server was ready in %d ms, and took %.0f MiB", len(timings), ready, peak)
	if c.limit > 0 {
		summary += fmt.Sprintf("; %d over %s", over, c.limit)
	}
	titles := []string{"Case", "Median ms", "First ms", "Slowest"}
	if len(timings) > 0 {
		report.row(titles, c.title(), "", "", summary)
	}
	for _, t := range timings[:min(l.slowest, len(timings))] {
		report.row(titles, "", strconv.FormatFloat(t.median, 'f', 1, 64), strconv.FormatFloat(t.first, 'f', 1, 64), "`"+t.name+"`")
	}
	return errors.Join(err, s.explain(s.stop()))
}

// restart replaces the server, which may have been stopped.
func (s *survey) restart(ctx context.Context, config string) error {
	if err := s.stop(); err != nil {
		return err
	}
	g, err := s.lab.startBelay(ctx, s.storage, config)
	if err == nil {
		s.gateway = g
	}
	return err
}

// time goes on after a probe that fails, and returns the others with its error.
func (s *survey) time(ctx context.Context, c benchCase) (timings []timing, failures error) {
	probes, err := c.probes(ctx, s)
	if err != nil {
		return nil, err
	}
	path := s.lab.profilePath(c)
	if c.restarts {
		path = ""
	}
	endProfile := s.profile(ctx, path, s.lab.patience)
	for _, p := range probes {
		var times []float64
		// One that takes seconds is no better known for being repeated.
		for err = nil; err == nil && len(times) < s.lab.runs && (len(times) == 0 || times[0] < 2000 && !p.once); {
			if p.prepare != nil {
				if err = p.prepare(); err != nil {
					break
				}
			}
			began := time.Now()
			err = p.do()
			times = append(times, time.Since(began).Seconds()*1e3)
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		} else if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", p.name, err))
			continue
		}
		first := times[0]
		timings = append(timings, timing{p.name, first, middle(times)})
	}
	return timings, errors.Join(failures, endProfile())
}

// listPage is what the API's lists have in common.
type listPage struct {
	Data []struct {
		ID string `json:"id"`
	} `json:"data"`
	Iterator string `json:"iterator"`
}

func (g *gateway) firstID(ctx context.Context, path string) (string, error) {
	var page listPage
	if err := g.api(ctx, "GET "+path, "", &page); err != nil {
		return "", err
	} else if len(page.Data) == 0 {
		return "", fmt.Errorf("%s lists nothing", path)
	}
	return page.Data[0].ID, nil
}

// publicID returns the id of what the API has at path.
func (g *gateway) publicID(ctx context.Context, path string) (string, error) {
	var thing struct {
		ID string `json:"id"`
	}
	err := g.api(ctx, "GET "+path, "", &thing)
	return thing.ID, err
}

// moments are times at the history's two ends and in its middle.
func (s *survey) moments() (times []string) {
	for _, ago := range []time.Duration{historySpan - time.Hour, historySpan / 2, time.Hour} {
		times = append(times, s.storage.filledAt.Add(-ago).UTC().Format(time.RFC3339))
	}
	return times
}
