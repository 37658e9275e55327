package belay

import (
	"time"

	"github.com/belay/belay/internal/intake"
	"github.com/belay/belay/internal/reconcile"
)

func (g *Gateway) addReconciliation(in *intake.Intake) {
	g.jobs = append(g.jobs, job{"reconcile", time.Second, reconcile.New(g.store, in, g.log).Run})
}
