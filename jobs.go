package belay

import (
	"context"
	"sync"
	"time"
)

// A job is background work that one node at a time does, over and over.
type job struct {
	name  string
	every time.Duration // from the end of one run to the start of the next
	run   func(context.Context) error
}

// runJobs runs every job until ctx ends, and returns once all have stopped.
func (g *Gateway) runJobs(ctx context.Context) {
	var running sync.WaitGroup
	for _, j := range g.jobs {
		running.Go(func() {
			for ctx.Err() == nil {
				if err := j.run(ctx); err != nil && ctx.Err() == nil {
					g.log.Error("background job failed", "job", j.name, "error", err)
				}
				select {
				case <-ctx.Done():
				case <-time.After(j.every):
				}
			}
		})
	}
	running.Wait()
}
