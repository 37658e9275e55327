package belay

import (
	"fmt"
	"net/http"

	"github.com/belay/belay/internal/intake"
)

func (g *Gateway) registerHealth(in *intake.Intake) {
	g.mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "alive")
	})
	g.mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if err := in.CheckDisk(r.Context()); err != nil {
			g.log.Error("not ready", "error", err)
			http.Error(w, intake.ErrDiskFull.Error(), http.StatusServiceUnavailable)
			return
		}
		if err := g.store.Probe(); err != nil {
			g.log.Error("not ready", "error", err)
			http.Error(w, "the store cannot be written", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
}
