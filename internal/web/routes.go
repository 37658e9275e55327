package web

import (
	"strings"

	"github.com/belay/belay/internal/manage"
	"github.com/belay/belay/internal/model"
)

// A route is one page or action.
type route struct {
	methods string
	path    string
	// action lets a request be refused before it is read, and is empty if anyone may
	// come. The use case decides again.
	action manage.Action
	serve  func(*visit) error
}

const get, post, both = "GET", "POST", "GET POST"

// appRoutes lie under an application, in the dashboard and in the portal.
var appRoutes = []route{
	{get, "{$}", manage.View, (*visit).showApp},
	{both, "new-endpoint", manage.EditEndpoints, (*visit).newEndpoint},
	{get, "endpoints/{endpoint}/{$}", manage.View, (*visit).showEndpoint},
	{both, "endpoints/{endpoint}/edit", manage.EditEndpoints, (*visit).editEndpoint},
	{both, "endpoints/{endpoint}/header", manage.EditEndpoints, (*visit).setHeader},
	{both, "endpoints/{endpoint}/delete", manage.EditEndpoints, (*visit).deleteEndpoint},
	{both, "endpoints/{endpoint}/disable", manage.EditEndpoints, (*visit).disableEndpoint},
	{post, "endpoints/{endpoint}/enable", manage.EditEndpoints, (*visit).enableEndpoint},
	{post, "endpoints/{endpoint}/pause", manage.EditEndpoints, (*visit).pauseEndpoint},
	{post, "endpoints/{endpoint}/resume", manage.EditEndpoints, (*visit).resumeEndpoint},
	{get, "endpoints/{endpoint}/secret", manage.ViewSecrets, (*visit).revealSecret},
	{both, "endpoints/{endpoint}/rotate", manage.ChangeSecrets, (*visit).rotateSecret},
	{both, "endpoints/{endpoint}/test", manage.Redeliver, (*visit).sendTest},
	{both, "endpoints/{endpoint}/replay", manage.Redeliver, (*visit).countReplay},
	{get, "replays/{task}/{$}", manage.View, (*visit).showReplay},
	{post, "replays/{task}/start", manage.Redeliver, (*visit).startReplay},
	{both, "replays/{task}/cancel", manage.Redeliver, (*visit).cancelReplay},
	{get, "messages/{$}", manage.View, (*visit).listMessages},
	{get, "messages/{message}/{$}", manage.View, (*visit).showMessage},
	{get, "messages/{message}/raw", manage.View, (*visit).download},
	{post, "messages/{message}/resend/{endpoint}", manage.Redeliver, (*visit).resend},
	{both, "messages/{message}/discard/{endpoint}", manage.Redeliver, (*visit).discard},
}

var dashboardRoutes = []route{
	{both, "sign-in", "", (*visit).signIn},
	{post, "sign-out", manage.Survey, (*visit).signOut},
	{get, "{$}", manage.Survey, (*visit).overview},
	{get, "messages", manage.Survey, (*visit).listMessages},
	{get, "dead-letters", manage.Survey, (*visit).listDeadLetters},
	{get, "replays", manage.Survey, (*visit).listReplays},
	{get, "nodes", manage.Survey, (*visit).listNodes},
	{get, "audit", manage.Administer, (*visit).listAudit},
	{both, "resume", manage.Administer, (*visit).resumeDelivery},
	{get, "sources/{$}", manage.Survey, (*visit).listSources},
	{both, "sources/new", manage.Administer, (*visit).newSource},
	{get, "apps/{$}", manage.Survey, (*visit).listApps},
	{both, "new-app", manage.Administer, (*visit).newApp},
	{both, "apps/{app}/edit", manage.Administer, (*visit).editApp},
	{both, "apps/{app}/delete", manage.Administer, (*visit).deleteApp},
	{both, "apps/{app}/portal", manage.Administer, (*visit).issuePortalLink},
	{both, "apps/{app}/rotate", manage.Administer, ofSource((*visit).rotateSourceSecret)},
	{both, "apps/{app}/revoke/{secret}", manage.Administer, ofSource((*visit).revokeSourceSecret)},
	{get, "apps/{app}/held", manage.Survey, ofSource((*visit).listHeld)},
	{both, "apps/{app}/held/{held}/release", manage.Administer, ofSource((*visit).releaseHeld)},
	{both, "apps/{app}/held/{held}/discard", manage.Administer, ofSource((*visit).discardHeld)},
	{post, "apps/{app}/reconcile", manage.Administer, ofSource((*visit).reconcile)},
	{both, "apps/{app}/endpoints/{endpoint}/filter", manage.Route, (*visit).tryFilter},
	{get, "event-types/{$}", manage.Survey, (*visit).listEventTypes},
	{both, "new-event-type", manage.Administer, (*visit).newEventType},
	{get, "event-types/{name}/{$}", manage.Survey, (*visit).showEventType},
	{both, "event-types/{name}/edit", manage.Administer, (*visit).editEventType},
	{both, "event-types/{name}/archive", manage.Administer, (*visit).archiveEventType},
	{get, "tokens/{$}", manage.Administer, (*visit).listTokens},
	{both, "tokens/new", manage.Administer, (*visit).newToken},
	{both, "tokens/{token}/revoke", manage.Administer, (*visit).revokeToken},
}

var portalRoutes = []route{
	{get, "{$}", "", (*visit).portalDoor},
	{post, "open", "", (*visit).openPortal},
	{post, "{app}/open", "", (*visit).openPortal},
	{post, "{app}/sign-out", manage.LogOut, (*visit).signOut},
	{get, "{app}/replays/{$}", manage.View, (*visit).listReplays},
	{get, "{app}/event-types/{$}", manage.View, (*visit).listEventTypes},
	{get, "{app}/event-types/{name}/{$}", manage.View, (*visit).showEventType},
}

// ofSource keeps a page from any application but a source's.
func ofSource(serve func(*visit) error) func(*visit) error {
	return func(v *visit) error {
		if v.app.Source == nil {
			return v.notFound()
		}
		return serve(v)
	}
}

// routes returns the surface's routes by their patterns.
func (s *surface) routes() map[string]route {
	all := map[string]route{}
	add := func(prefix string, routes []route) {
		for _, r := range routes {
			for method := range strings.FieldsSeq(r.methods) {
				all[method+" "+prefix+r.path] = r
			}
		}
	}
	add(s.prefix+s.apps+"{app}/", appRoutes)
	if s.door == model.PortalDoor {
		add(s.prefix, portalRoutes)
	} else {
		add(s.prefix, dashboardRoutes)
	}
	return all
}
