package belay

import (
	"time"

	"github.com/belay/belay/internal/retention"
)

func (g *Gateway) addRetention() {
	g.jobs = append(g.jobs, job{"retention", time.Minute, retention.New(g.store, time.Now).Sweep})
}
