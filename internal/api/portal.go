package api

import (
	"context"
	"net/http"
)

// portalOnlyKey marks a request that came to an address which is for customers alone.
type portalOnlyKey struct{}

// RegisterPortal adds to mux the part of the API that a portal token may call.
// There the other routes do not exist, and any other token is unknown.
func (h *Handler) RegisterPortal(mux *http.ServeMux) {
	mux.HandleFunc("/api/", func(w http.ResponseWriter, r *http.Request) {
		h.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), portalOnlyKey{}, true)))
	})
}

func portalOnly(r *http.Request) bool { return r.Context().Value(portalOnlyKey{}) != nil }

var errAdminRoute = &problem{http.StatusNotFound, codeNotFound, "this address serves only what a portal token may call; use the server's admin_listen address"}
