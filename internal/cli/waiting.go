package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

const (
	// restartPatience is how long a command that waits lets the server be away.
	restartPatience = time.Minute
	// It asks again after a tenth of the time that it has waited, within these.
	minAwaitPoll, maxAwaitPoll = 10 * time.Millisecond, 250 * time.Millisecond
)

// await asks for a path until ended says so, and outlasts a restart of the server.
func (c *client) await(ctx context.Context, path string, ended func(json.RawMessage) bool) (json.RawMessage, error) {
	began := time.Now()
	for heard := began; pause(ctx, min(max(time.Since(began)/10, minAwaitPoll), maxAwaitPoll)); {
		state, err := c.call(ctx, http.MethodGet, path, nil)
		switch {
		case ctx.Err() != nil, mayPass(err) && time.Since(heard) < restartPatience:
		case err != nil || ended(state):
			return state, err
		default:
			heard = time.Now()
		}
	}
	return nil, failure{errors.New("interrupted; the server goes on with the work")}
}

// pause waits, and reports whether there is reason to go on.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// mayPass is for a command that has reached the server before. A stranger's
// answer then comes from something in between, such as a hotel's network.
func mayPass(err error) bool { return errors.Is(err, errUnavailable) || errors.Is(err, errNotBelay) }

// An outage tells of trouble once, and of its end, for a command that outlasts it.
type outage struct {
	out    io.Writer
	failed int
}

// wait tells of the trouble if it is new, and pauses for longer the longer it lasts.
func (o *outage) wait(ctx context.Context, trouble error) {
	if o.failed++; o.failed == 1 && ctx.Err() == nil {
		fmt.Fprintf(o.out, "Waiting: %s\n", printable(trouble.Error(), ""))
	}
	pause(ctx, 100*time.Millisecond<<min(o.failed, 5))
}

func (o *outage) end(news string) {
	if o.failed > 0 {
		fmt.Fprintln(o.out, news)
	}
	o.failed = 0
}
