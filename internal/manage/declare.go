package manage

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/signature"
)

// Declare makes the store agree with the sources in the configuration, in one
// transaction. If they are complete, as a file's are, whatever was declared
// before and is missing now is retired. Nothing is ever deleted.
func Declare(ctx context.Context, s *store.Store, declarations []model.Declaration, complete bool) error {
	return s.Change(ctx, func(c *store.Change) error {
		for _, d := range declarations {
			if err := declareSource(ctx, c, d); err != nil {
				return fmt.Errorf("declare source %s: %w", d.Source.Name, err)
			}
		}
		if !complete {
			return nil
		}
		apps, err := c.Sources(ctx)
		if err != nil {
			return err
		}
		for _, app := range apps {
			declared := slices.ContainsFunc(declarations, func(d model.Declaration) bool { return d.Source.Name == app.Source.Name })
			if declared || app.Source.Origin != model.Declared {
				continue
			}
			app.Source.Origin = model.Retired
			if err := c.PutApplication(ctx, app); err != nil {
				return err
			}
			if err := declareDestinations(ctx, c, app.ID, nil); err != nil {
				return err
			}
		}
		return nil
	})
}

func declareSource(ctx context.Context, c *store.Change, d model.Declaration) error {
	d.Source.Origin = model.Declared
	app, err := c.Application(ctx, d.Source.UID())
	if errors.Is(err, store.ErrNotFound) {
		app = &model.Application{UID: d.Source.UID(), ApplicationSettings: model.ApplicationSettings{Name: d.Source.Name}}
	} else if err != nil {
		return err
	}
	var stored model.Secrets
	if app.Source != nil {
		stored = app.Source.Secrets
	}
	d.Source.Secrets = d.Source.Secrets.Replacing(stored)
	if !reflect.DeepEqual(app.Source, &d.Source) || app.ThrottleRate != d.ThrottleRate || app.MaxBacklog != d.MaxBacklog {
		app.Source, app.ThrottleRate, app.MaxBacklog = &d.Source, d.ThrottleRate, d.MaxBacklog
		if err := c.PutApplication(ctx, app); err != nil {
			return err
		}
	}
	return declareDestinations(ctx, c, app.ID, d.Destinations)
}

func declareDestinations(ctx context.Context, c *store.Change, app model.ID, destinations []model.Endpoint) error {
	stored, err := c.Endpoints(ctx, app)
	if err != nil {
		return err
	}
	missing := make(map[string]*model.Endpoint, len(stored))
	for _, e := range stored {
		missing[e.Label()] = e
	}
	for _, e := range destinations {
		old := missing[e.UID]
		delete(missing, e.UID)
		e.AppID, e.Origin = app, model.Declared
		if old != nil {
			inherit(&e, old)
		} else if len(e.Secrets) == 0 {
			e.Secrets = model.NewSecrets(signature.NewSecret())
		}
		if !reflect.DeepEqual(&e, old) {
			if err := c.PutEndpoint(ctx, &e); err != nil {
				return err
			}
		}
	}
	for _, e := range missing {
		if e.Origin == model.Declared {
			e.Origin = model.Retired
			if err := c.PutEndpoint(ctx, e); err != nil {
				return err
			}
		}
	}
	return nil
}

// inherit gives a declared destination the state that the file does not speak of.
func inherit(e, old *model.Endpoint) {
	e.ID, e.UpdatedAt, e.Paused, e.ResumedAt = old.ID, old.UpdatedAt, old.Paused, old.ResumedAt
	if len(e.Secrets) == 0 {
		e.Secrets = old.Secrets
	}
}
