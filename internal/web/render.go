package web

import (
	"bytes"
	"cmp"
	"embed"
	"html/template"
	"net/http"
	"strings"
	"sync"

	"github.com/belay/belay/internal/manage"
	"github.com/belay/belay/internal/model"
)

//go:embed templates
var templates embed.FS

// Templates are parsed at their first use, which spares every other command the time.
var layout = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"when": when, "count": count, "number": number, "size": size, "span": span, "sentence": sentence, "timed": timed,
	}).ParseFS(templates, "templates/layout.html", "templates/components.html"))
})

// A page is a template that shows a V.
type page[V any] struct{ template func() *template.Template }

func parse[V any](name string) page[V] {
	return page[V]{sync.OnceValue(func() *template.Template {
		return template.Must(template.Must(layout().Clone()).ParseFS(templates, "templates/"+name+".html"))
	})}
}

// A heading is the top of a page.
type heading struct {
	Title   string
	Note    string
	Badge   badge
	Crumbs  []link
	Actions []action
	Tabs    []link
	Narrow  bool
	status  int // zero is 200
}

// A frame is what surrounds a page's view.
type frame struct {
	heading
	Root, Name, Version string
	Portal, Logo        bool
	Nav                 []link
	Who                 string
	SignOut             string
	Done                string
	Paused              *pauseNotice
}

func (p page[V]) render(v *visit, h heading, view V) error {
	f := frame{
		heading: h, Root: v.root, Name: v.surface.name, Version: v.surface.assets["belay.css"].version + v.surface.assets["belay.js"].version,
		Portal: v.inPortal(), Logo: v.surface.assets["logo"].content != nil, Done: outcomes[outcome(v.query("done"))],
	}
	switch {
	case v.Visitor == nil:
	case !f.Portal:
		f.Nav, f.SignOut, f.Paused = v.dashboardNav(), v.root+"sign-out", v.pauseNotice()
		f.Who = strings.TrimSuffix(capital(string(v.Scope))+" · "+v.Name, " · ")
	case v.app != nil:
		f.Nav, f.SignOut, f.Who = v.portalNav(), v.home()+"sign-out", v.app.Name
	}
	var out bytes.Buffer
	err := p.template().ExecuteTemplate(&out, "layout", struct {
		frame
		View V
	}{f, view})
	if err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(cmp.Or(h.status, http.StatusOK))
	v.w.Write(out.Bytes())
	return nil
}

func (v *visit) dashboardNav() []link {
	section, _, _ := strings.Cut(strings.TrimPrefix(v.r.URL.Path, v.surface.prefix), "/")
	if v.app != nil && v.app.Source != nil {
		section = "sources"
	}
	var nav []link
	add := func(text, path string) {
		nav = append(nav, link{Text: text, Href: v.root + path, Current: strings.TrimSuffix(path, "/") == section})
	}
	add("Overview", "")
	add("Messages", "messages")
	add("Sources", "sources/")
	add("Applications", "apps/")
	add("Dead letters", "dead-letters")
	add("Replays", "replays")
	add("Event types", "event-types/")
	if v.Can(manage.Administer) {
		add("Tokens", "tokens/")
		add("Audit log", "audit")
	}
	add("Nodes", "nodes")
	return nav
}

func (v *visit) portalNav() []link {
	section := strings.Split(strings.TrimPrefix(v.r.URL.Path, v.surface.prefix), "/")[1]
	return []link{
		{"Endpoints", v.home(), section == "" || section == "endpoints" || section == "new-endpoint"},
		{"Messages", v.home() + "messages/", section == "messages"},
		{"Replays", v.home() + "replays/", section == "replays"},
		{"Event types", v.home() + "event-types/", section == "event-types"},
	}
}

// crumbs leads to the application in the path, and on to the endpoint if there is one.
func (v *visit) crumbs() (crumbs []link) {
	switch {
	case v.app == nil:
		return nil
	case v.inPortal():
		crumbs = []link{{Text: "Endpoints", Href: v.home()}}
	case v.app.Source != nil:
		crumbs = []link{{Text: "Sources", Href: v.root + "sources/"}, v.appLink(v.app)}
	default:
		crumbs = []link{{Text: "Applications", Href: v.root + "apps/"}, v.appLink(v.app)}
	}
	if v.endpoint != nil {
		crumbs = append(crumbs, v.endpointLink(v.endpoint))
	}
	return crumbs
}

func (v *visit) appLink(app *model.Application) link {
	if app == nil {
		return link{Text: "Deleted"}
	}
	return link{Text: app.Name, Href: v.appHref(app.ID)}
}

func (v *visit) endpointLink(e *model.Endpoint) link {
	if e == nil {
		return link{Text: "Deleted endpoint"}
	}
	return link{Text: cmp.Or(e.UID, address(e.URL), e.PublicID()), Href: v.endpointHref(e.AppID, e.ID)}
}
