package belay

import (
	"context"
	"time"

	"github.com/belay/belay/internal/intake"
	"github.com/belay/belay/internal/notify"
)

// addNotices does not connect to the mail server, so one that is away stops nothing else.
func (g *Gateway) addNotices(_ context.Context, in *intake.Intake) error {
	cfg := g.config
	var audience notify.Audience
	if cfg.Mail.URL != "" {
		server, err := notify.NewServer(cfg.Mail.URL, cfg.Mail.From)
		if err != nil {
			return err
		}
		audience = notify.Audience{Contacts: true, Operators: cfg.OperatorEmails}
		g.jobs = append(g.jobs, job{"mail", time.Second, notify.NewMailer(g.store, g.log, server).Run})
	}
	g.jobs = append(g.jobs,
		job{"alarms", 2 * time.Second, notify.NewWatcher(g.store, g.log, cfg.DisableAfter).Run},
		job{"notices", 500 * time.Millisecond, notify.NewAnnouncer(g.store, in, g.log, audience).Run})
	return nil
}
