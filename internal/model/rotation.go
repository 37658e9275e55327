package model

import (
	"slices"
	"time"
)

// Revoked reports whether the secret has been revoked.
func (s Secret) Revoked() bool { return !s.RevokedAt.IsZero() }

// Replacing returns s to stand in the place of a source's stored secrets. A value
// keeps its ID, and a revoked one stays revoked, and stays on the list.
func (s Secrets) Replacing(stored Secrets) Secrets {
	secrets := slices.Clone(s)
	for i := range secrets {
		if at := stored.index(secrets[i].Value); at >= 0 {
			secrets[i].ID, secrets[i].RevokedAt = stored[at].ID, stored[at].RevokedAt
		}
	}
	// A value listed twice would admit under two IDs, and a hold would miss half.
	var distinct Secrets
	for _, secret := range secrets {
		if at := distinct.index(secret.Value); at < 0 {
			distinct = append(distinct, secret)
		} else if kept := &distinct[at]; !kept.ExpiresAt.IsZero() && (secret.ExpiresAt.IsZero() || secret.ExpiresAt.After(kept.ExpiresAt)) {
			kept.ExpiresAt = secret.ExpiresAt
		}
	}
	for _, old := range stored {
		if old.Revoked() && distinct.index(old.Value) < 0 {
			distinct = append(distinct, old)
		}
	}
	return distinct
}

func (s Secrets) index(value string) int {
	return slices.IndexFunc(s, func(secret Secret) bool { return secret.Value == value })
}

// HasRevoked reports whether this value has been revoked.
func (s Secrets) HasRevoked(value string) bool {
	at := s.index(value)
	return at >= 0 && s[at].Revoked()
}

// A SecretUse is one of a source's secrets, without its value.
type SecretUse struct {
	ID                   ID
	ExpiresAt, RevokedAt time.Time
	LastUsed             time.Time // zero if it has verified no event
	Removed              bool      // the source no longer lists it
}

// Status returns active, expired, revoked or removed.
func (u SecretUse) Status(now time.Time) string {
	switch secret := (Secret{ExpiresAt: u.ExpiresAt, RevokedAt: u.RevokedAt}); {
	case u.Removed:
		return "removed"
	case secret.Revoked():
		return "revoked"
	case secret.InForce(now):
		return "active"
	}
	return "expired"
}
