package belay

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/belay/belay/internal/api"
	"github.com/belay/belay/internal/datadir"
	"github.com/belay/belay/internal/intake"
	"github.com/belay/belay/internal/manage"
	"github.com/belay/belay/internal/model"
)

func (g *Gateway) registerAPI(ctx context.Context, in *intake.Intake) error {
	cfg := g.config
	manager := manage.New(g.store, in, manage.Options{
		AdminToken: cfg.AdminToken, Egress: cfg.Egress, MaxPayload: cfg.MaxBody, TLS: g.tls != nil, Dispatcher: g.dispatcher,
	})
	if cfg.AdminToken == "" {
		if err := g.ensureAdminToken(ctx, manager); err != nil {
			return fmt.Errorf("make an admin token (or set BELAY_ADMIN_TOKEN): %w", err)
		}
	}
	api.New(manager, g.log, api.Options{PublicURL: cfg.PublicURL, MaxPayload: cfg.MaxBody}).Register(g.mux)
	return g.registerWeb(manager)
}

// ensureAdminToken keeps a generated token in the data directory. In a cluster
// only one node has that file, so its absence does not mean that it is lost.
func (g *Gateway) ensureAdminToken(ctx context.Context, manager *manage.Manager) error {
	dir := datadir.Dir(g.config.DataDir)
	_, err := dir.Secret(datadir.AdminToken)
	lost := errors.Is(err, fs.ErrNotExist) && g.config.DatabaseURL == ""
	return manager.EnsureAdminToken(ctx, lost, func(text string) error { return dir.SaveSecret(datadir.AdminToken, text) })
}

// AdminTokenFile returns the file that holds a generated admin token. It is ""
// if a token was configured, another node has the file, or the token was revoked.
func (g *Gateway) AdminTokenFile(ctx context.Context) string {
	dir := datadir.Dir(g.config.DataDir)
	text, err := dir.Secret(datadir.AdminToken)
	if err != nil || g.config.AdminToken != "" {
		return ""
	}
	if _, err := g.store.TokenByHash(ctx, model.HashToken(text)); err != nil {
		return ""
	}
	return dir.Path(datadir.AdminToken)
}
