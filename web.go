package belay

import (
	"context"
	"time"

	"github.com/belay/belay/internal/datadir"
	"github.com/belay/belay/internal/manage"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/web"
)

func (g *Gateway) registerWeb(manager *manage.Manager) error {
	portal := g.config.Portal
	pages := web.New(manager, g.log, web.Options{
		PublicURL: g.config.PublicURL, FrameOrigins: portal.FrameOrigins, TrustedProxies: g.config.TrustedProxies,
		Portal: web.Brand{Name: portal.Name, Logo: portal.Logo, LogoType: portal.LogoType, Color: portal.Color},
	})
	pages.RegisterDashboard(g.mux)
	pages.RegisterPortal(g.mux)
	return nil
}

// SignInPath returns a path that signs in to the dashboard as an admin, once and
// within ten minutes. It is "" if this node holds no admin token.
func (g *Gateway) SignInPath(ctx context.Context) string {
	token := g.config.AdminToken
	if g.AdminTokenFile(ctx) != "" {
		token, _ = datadir.Dir(g.config.DataDir).Secret(datadir.AdminToken)
	}
	if token == "" {
		return ""
	}
	return "/ui/sign-in#link=" + g.store.SealSession(model.LinkDoor, model.HashToken(token), time.Now().Add(manage.LinkLife))
}
