// Package belay is a webhook gateway: it receives webhooks, stores them, and
// delivers them until they arrive. This package wires the parts together, and
// is the only one that does.
package belay

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/belay/belay/internal/api"
	"github.com/belay/belay/internal/cluster"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/delivery"
	"github.com/belay/belay/internal/egress"
	"github.com/belay/belay/internal/ingress"
	"github.com/belay/belay/internal/installation"
	"github.com/belay/belay/internal/intake"
	"github.com/belay/belay/internal/logging"
	"github.com/belay/belay/internal/manage"
	"github.com/belay/belay/internal/refusals"
	"github.com/belay/belay/internal/replay"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/postgres"
)

// Config is what a gateway is told at its start.
type Config = config.Config

// A Gateway is an open installation. Its Handler accepts messages at once;
// they are delivered while Run or Serve runs.
type Gateway struct {
	config     *Config
	log        *slog.Logger
	store      *store.Store
	postgres   *postgres.Backend // nil on SQLite
	node       *cluster.Node     // nil on SQLite
	tls        *tls.Config       // nil for plain HTTP
	jobs       []job
	dispatcher *delivery.Dispatcher
	mux        *http.ServeMux
	closers    []func() error // run in reverse
}

// Open opens the store, creating it if need be, and brings it into line with
// the sources that cfg declares.
func Open(ctx context.Context, cfg *Config, log *slog.Logger) (*Gateway, error) {
	g := &Gateway{config: cfg, log: logging.Limit(log), mux: http.NewServeMux()}
	if err := g.open(ctx); err != nil {
		return nil, errors.Join(err, g.Close())
	}
	return g, nil
}

func (g *Gateway) open(ctx context.Context) (err error) {
	cfg := g.config
	if g.tls, err = newServerTLS(cfg.TLS, g.log); err != nil {
		return err
	}
	installed, err := installation.Open(ctx, cfg, g.log)
	if err != nil {
		return err
	}
	g.onClose(installed.Close)
	g.store, g.postgres = installed.Store, installed.Postgres

	committer := store.NewCommitter(g.store, g.log)
	client := egress.NewClient(cfg.Egress, egress.WithIdleLimit(idleSockets()))
	g.onClose(func() error {
		committer.Close()
		client.Close()
		return nil
	})
	options := delivery.Options{PublicURL: cfg.PublicURL, SvixHeaders: cfg.SvixHeaders, Sockets: attemptSockets()}
	if g.postgres != nil {
		g.node = cluster.NewNode(g.postgres, g.store, g.log)
		options.Peers = g.node.Peers()
	}
	g.dispatcher = delivery.New(g.store, committer, client, g.log, options)
	g.store.Listen(g.dispatcher)

	if err := manage.Declare(ctx, g.store, cfg.Sources, cfg.File != ""); err != nil {
		return err
	}

	in := intake.New(g.store, committer)
	in.KeepFree(cfg.MinFreeDisk)
	refused := refusals.New(g.store, g.log)
	g.onClose(refused.Close)
	ingress.New(in, g.log, ingress.Options{PublicURL: cfg.PublicURL, MaxBody: cfg.MaxBody, Refusals: refused, TrustedProxies: cfg.TrustedProxies}).Register(g.mux)
	g.registerHealth(in)
	g.addRetention()
	g.jobs = append(g.jobs, job{"replay", 250 * time.Millisecond, replay.New(g.store).Run})
	g.addReconciliation(in)
	if err := g.addNotices(ctx, in); err != nil {
		return err
	}
	return errors.Join(g.addOutbox(in), g.registerAPI(ctx, in))
}

// Handler returns the gateway's HTTP routes.
func (g *Gateway) Handler() http.Handler { return api.Exact(g.mux) }

// Close writes what is queued and closes the store. Run or Serve must have returned.
func (g *Gateway) Close() (err error) {
	for _, closer := range slices.Backward(g.closers) {
		err = errors.Join(err, closer())
	}
	g.closers = nil
	return err
}

func (g *Gateway) onClose(closer func() error) { g.closers = append(g.closers, closer) }
