package belay

import (
	"fmt"
	"net/http"
)

func (g *Gateway) registerHealth() {
	g.mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "alive")
	})
	g.mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := g.store.Probe(); err != nil {
			g.log.Error("not ready", "error", err)
			http.Error(w, "the store cannot be written", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
}
