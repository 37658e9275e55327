package web

import (
	"maps"
	"slices"
)

// Patterns returns every route of both surfaces.
func Patterns() []string {
	h := New(nil, nil, Options{})
	return slices.Concat(slices.Collect(maps.Keys(h.dashboard.routes())), slices.Collect(maps.Keys(h.portal.routes())))
}

// PageLength is how many rows a list shows.
const PageLength = pageLength
