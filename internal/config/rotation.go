package config

import (
	"errors"
	"time"

	"github.com/belay/belay/internal/model"
)

// sourceSecret reads one entry of a source's secrets: a value, or {value, expires}.
// Its Value is empty after a mistake.
func (l *loader) sourceSecret(n node) (s model.Secret) {
	value := func(n node) { l.secret(n, func(text string) error { s.Value = text; return nil }) }
	if n.kind != mapping {
		value(n)
		return s
	}
	lacks := l.fields(n, fields{
		"value": value,
		"expires": func(n node) {
			l.scalar(n, func(text string) (err error) { s.ExpiresAt, err = parseExpiry(text); return })
		},
	})
	if lacks["value"] {
		l.failf(n, `has no value; write "${NAME}", or {value: "${NAME}", expires: 2030-01-31T12:00:00Z}`)
	}
	return s
}

// parseExpiry takes no bare date, which could mean either end of a day in any zone.
func parseExpiry(text string) (time.Time, error) {
	at, err := time.Parse(time.RFC3339, text)
	if err != nil || at.Unix() < 0 || at.After(model.Never) {
		return time.Time{}, errors.New("is not a time with its zone; write it like 2030-01-31T12:00:00Z")
	}
	return at.UTC(), nil
}
