package model

import "time"

// A Secret signs or verifies until it expires.
type Secret struct {
	Value     string    `json:"value"`
	ExpiresAt time.Time `json:"expires_at,omitzero"` // zero is never
}

// Secrets lists the current secret first.
type Secrets []Secret

// NewSecrets returns secrets that never expire.
func NewSecrets(values ...string) Secrets {
	secrets := make(Secrets, len(values))
	for i, value := range values {
		secrets[i].Value = value
	}
	return secrets
}

// Active returns the values in force at now, and when the first of them
// expires (zero if none does).
func (s Secrets) Active(now time.Time) (values []string, until time.Time) {
	for _, secret := range s {
		if secret.ExpiresAt.IsZero() || secret.ExpiresAt.After(now) {
			values = append(values, secret.Value)
			until = Earliest(until, secret.ExpiresAt)
		}
	}
	return values, until
}

// Earliest returns the earlier of two times, where zero means never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
