package manage

import (
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/store"
)

// NewOffline returns a Manager for an operator who has opened the store
// themselves, and a token that makes them its admin and is stored nowhere. It
// can neither send nor pull.
func NewOffline(s *store.Store) (_ *Manager, token string) {
	token = model.NewTokenText()
	m := New(s, nil, Options{AdminToken: token})
	m.admin.Name = model.CommandActor.Name
	return m, token
}

// withoutToken returns an admin for Belay's own work, whom the audit log knows by name.
func withoutToken(s *store.Store, name string) *Caller {
	admin := &model.Token{Scope: model.AdminScope, TokenSettings: model.TokenSettings{Name: name}}
	return &Caller{manager: New(s, nil, Options{}), token: admin, db: s.Reader()}
}
