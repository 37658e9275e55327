package belay

import (
	"cmp"
	"time"

	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/retention"
)

func (g *Gateway) addRetention() {
	// A Config that was built by hand must not prune everything at once.
	policy := retention.Policy{Messages: cmp.Or(g.config.Retention, config.Default().Retention), Payloads: g.config.PayloadRetention}
	g.jobs = append(g.jobs, job{"retention", time.Second, retention.New(g.store, policy, time.Now).Sweep})
}
