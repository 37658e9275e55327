package belay

import (
	"fmt"
	"time"

	"github.com/belay/belay/internal/intake"
	"github.com/belay/belay/internal/manage"
	"github.com/belay/belay/internal/outbox"
)

// outboxRetry is the wait after trouble, which alone ends a run of the outbox.
const outboxRetry = 2 * time.Second

// addOutbox does not connect, so a database that is away stops nothing else.
func (g *Gateway) addOutbox(in *intake.Intake) error {
	cfg := g.config
	if cfg.Outbox.DatabaseURL == "" {
		return nil
	}
	relay, err := outbox.New(manage.NewRowSender(in, cfg.MaxBody).Send, g.log,
		outbox.Options{DatabaseURL: cfg.Outbox.DatabaseURL, Table: cfg.Outbox.Table, MaxPayload: cfg.MaxBody})
	if err != nil {
		return fmt.Errorf("outbox.database_url: %w", err)
	}
	g.jobs = append(g.jobs, job{"outbox", outboxRetry, relay.Run})
	return nil
}
