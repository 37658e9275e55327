package belay

import (
	"context"

	"github.com/belay/belay/internal/model"
)

// A Source describes one of the gateway's doors.
type Source struct {
	Name         string
	Provider     string
	Path         string // where the provider sends, such as /in/stripe
	Retired      bool   // no longer in the configuration, and so closed
	Destinations []Destination
}

// A Destination describes where a source's messages go.
type Destination struct {
	Name    string
	URL     string // empty if workers pull from it
	Retired bool   // no longer in the configuration
	Waiting int    // the deliveries kept for a retired destination
}

// Sources returns every source, whether the configuration declares it or the
// store remembers it.
func (g *Gateway) Sources(ctx context.Context) ([]Source, error) {
	apps, err := g.store.Sources(ctx)
	if err != nil {
		return nil, err
	}
	sources := make([]Source, len(apps))
	for i, app := range apps {
		s := app.Source
		sources[i] = Source{Name: s.Name, Provider: s.Scheme.Name, Path: s.URL("", ""), Retired: s.Origin == model.Retired}
		endpoints, err := g.store.Endpoints(ctx, app.ID)
		if err != nil {
			return nil, err
		}
		for _, e := range endpoints {
			d := Destination{Name: e.Label(), URL: e.URL, Retired: e.Origin == model.Retired}
			if d.Retired {
				if d.Waiting, err = g.store.CountPending(ctx, e.ID); err != nil {
					return nil, err
				}
			}
			sources[i].Destinations = append(sources[i].Destinations, d)
		}
	}
	return sources, nil
}
