package manage

import "context"

// OpenToPortal reports whether any portal token may take the action.
func (a Action) OpenToPortal() bool { return permissions[a].capability != "" }

// AuthenticatePortal is Authenticate for portal tokens alone. It does not tell
// whether any other is valid.
func (m *Manager) AuthenticatePortal(ctx context.Context, text string) (*Caller, error) {
	c, err := m.Authenticate(ctx, text)
	if is(Unauthenticated, err) || err == nil && !c.confined() {
		return nil, refuse(Unauthenticated, "the token is unknown, revoked or expired, or is no portal token, as this address needs")
	}
	return c, err
}
