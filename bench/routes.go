package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/belay/belay/internal/model"
)

// route is one GET route of the API, at a path that exists.
type route struct {
	path  string
	query []parameter
}

type parameter struct {
	Name   string `json:"name"`
	In     string `json:"in"`
	Schema struct {
		Type any   `json:"type"` // a name, or a list of them
		Enum []any `json:"enum"`
	} `json:"schema"`
}

// routes takes them from the API's own description, so that none is forgotten.
// One with an endpoint in its path comes twice: for that with the most
// deliveries, and for that with a backlog.
func (s *survey) routes(ctx context.Context) ([]route, error) {
	var description struct {
		Paths map[string]map[string]struct {
			Parameters []parameter `json:"parameters"`
		} `json:"paths"`
	}
	large := "/app/" + largeApp
	attempt, err1 := s.firstID(ctx, large+"/attempt/msg/"+eventID(0))
	task, err2 := s.firstID(ctx, "/background-task?order=ascending")
	secret, err3 := s.firstID(ctx, "/source/"+historySource+"/secret")
	if err := errors.Join(err1, err2, err3, s.api(ctx, "GET /openapi.json", "", &description)); err != nil {
		return nil, err
	}
	names := strings.NewReplacer("/api/v1", "", "{app_id}", largeApp, "{endpoint_id}", "main", "{msg_id}", eventID(0), "{attempt_id}", attempt,
		"{task_id}", task, "{event_type_name}", sentType, "{source_name}", historySource, "{secret_id}", secret)
	var routes []route
	for _, pattern := range slices.Sorted(maps.Keys(description.Paths)) {
		get, ok := description.Paths[pattern]["get"]
		if !ok || strings.HasSuffix(pattern, "/reconcile") { // which needs an account at a provider
			continue
		}
		r := route{names.Replace(pattern), slices.DeleteFunc(get.Parameters, func(p parameter) bool { return p.In != "query" })}
		if strings.Contains(r.path, "{") {
			return nil, fmt.Errorf("bench/routes.go has no value for a parameter of %s", r.path)
		}
		if routes = append(routes, r); strings.HasPrefix(r.path, large) && strings.Contains(r.path, "/main") {
			routes = append(routes, route{strings.Replace(r.path, "/main", "/paused", 1), r.query})
		}
	}
	return routes, nil
}

func (r route) takes(name string) bool {
	return slices.ContainsFunc(r.query, func(p parameter) bool { return p.Name == name })
}

func (s *survey) get(ctx context.Context, path string) probe {
	return probe{name: path, do: func() error { return s.api(ctx, "GET "+path, "", nil) }}
}

// lookups are the routes without a filter: a list's first page from either end, and its second.
func lookups(ctx context.Context, s *survey) (probes []probe, _ error) {
	routes, err := s.routes(ctx)
	if err != nil {
		return nil, err
	}
	ours, err := s.publicID(ctx, "/app/"+largeApp+"/msg/"+eventID(10))
	if err != nil {
		return nil, err
	}
	for _, r := range routes {
		if r.path == "/lookup" {
			for _, id := range []string{ours, eventID(20), eventID(26), absent} {
				probes = append(probes, s.get(ctx, "/lookup?id="+id))
			}
			continue
		}
		if probes = append(probes, s.get(ctx, r.path)); r.takes("order") {
			probes = append(probes, s.get(ctx, r.path+"?order=ascending"), s.get(ctx, r.path+"?order=descending"))
		}
		if r.takes("iterator") && r.takes("limit") {
			var page listPage
			if err := s.api(ctx, "GET "+r.path+"?limit=1", "", &page); err != nil {
				return nil, err
			} else if page.Iterator != "" {
				probes = append(probes, s.get(ctx, r.path+"?iterator="+url.QueryEscape(page.Iterator)))
			}
		}
	}
	return probes, nil
}

// filters are each route with each value of each parameter, and each status with a type that is absent.
func filters(ctx context.Context, s *survey) (probes []probe, _ error) {
	routes, err := s.routes(ctx)
	for _, r := range routes {
		for _, p := range r.query {
			for _, value := range s.values(p) {
				path := r.path + "?" + p.Name + "=" + value
				if probes = append(probes, s.get(ctx, path)); p.Name == "status" && r.takes("event_types") {
					probes = append(probes, s.get(ctx, path+"&event_types="+absent))
				}
			}
		}
	}
	return probes, err
}

func (s *survey) values(p parameter) (values []string) {
	switch p.Name {
	case "iterator", "order", "id": // which are among the lookups
		return nil
	case "limit":
		return []string{"250"}
	case "after", "before", "since", "until":
		return s.moments()
	case "event_types":
		return []string{sentType, rare, absent}
	case "channel", "tag":
		return []string{"common", rare, absent}
	case "app":
		return []string{largeApp, "small-0", "idle"}
	case "token":
		return []string{model.TokenPrefix.Format(1)}
	case "endpoint_id":
		return []string{"main", "paused"}
	}
	for _, value := range p.Schema.Enum {
		values = append(values, fmt.Sprint(value))
	}
	switch {
	case values != nil:
		return values
	case p.Schema.Type == "boolean":
		return []string{"true", "false"}
	}
	return []string{absent}
}
