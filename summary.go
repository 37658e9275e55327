package belay

import (
	"context"
	"math"
	"time"

	"github.com/belay/belay/internal/host"
	"github.com/belay/belay/internal/manage"
	"github.com/belay/belay/internal/model"
)

// summarize finds out what the command's banner says.
func (g *Gateway) summarize(ctx context.Context, summary *host.Summary) error {
	if token, file := g.adminToken(ctx); token != "" {
		summary.TokenFile = file
		summary.SignIn = "/ui/sign-in#link=" + g.store.SealSession(model.LinkDoor, model.HashToken(token), time.Now().Add(manage.LinkLife))
	}
	restore, err := g.store.Restore(ctx)
	if err != nil {
		return err
	}
	if restore.Paused() {
		summary.PausedAt = restore.To
	}
	apps, err := g.store.Sources(ctx)
	if err != nil {
		return err
	}
	for _, app := range apps {
		s := app.Source
		source := host.Source{Name: s.Name, Provider: s.Scheme.Name, Path: s.URL("", ""), Retired: s.Origin == model.Retired}
		endpoints, err := g.store.Endpoints(ctx, app.ID)
		if err != nil {
			return err
		}
		for _, e := range endpoints {
			d := host.Destination{Name: e.Label(), URL: e.URL, Retired: e.Origin == model.Retired}
			if d.Retired {
				if d.Waiting, err = g.store.CountWaiting(ctx, []model.ID{e.ID}, math.MaxInt); err != nil {
					return err
				}
			}
			source.Destinations = append(source.Destinations, d)
		}
		summary.Sources = append(summary.Sources, source)
	}
	return nil
}
