package config

import (
	"cmp"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/belay/belay/internal/model"
)

// reconcile reads the settings of a source whose scheme and secrets have been
// read. They are checked together only if the scheme is usable.
func (l *loader) reconcile(n node, source *model.Source, usable bool) {
	r, before := new(model.Reconcile), len(l.mistakes)
	text := func(into *string) func(node) {
		return func(n node) { l.scalar(n, func(text string) error { *into = text; return nil }) }
	}
	secret := func(into *string) func(node) {
		return func(n node) { l.secret(n, func(text string) error { *into = text; return nil }) }
	}
	texts := func(into *[]string) func(node) {
		return func(n node) {
			items, _ := l.list(n)
			for _, item := range items {
				l.scalar(item, func(text string) error { *into = append(*into, text); return nil })
			}
		}
	}
	// Zero stands for the default, so one that is written becomes a value that is refused.
	duration := func(into *time.Duration) func(node) {
		return func(n node) {
			l.scalar(n, func(text string) error { d, err := parseDuration(text); *into = cmp.Or(d, -1); return err })
		}
	}
	l.fields(n, fields{
		"events": texts(&r.Events), "thin_events": texts(&r.ThinEvents), "api_key": secret(&r.APIKey), "account": text(&r.Account),
		"token": secret(&r.Token), "repository": text(&r.Repository), "organization": text(&r.Organization),
		"hook_id": text(&r.HookID), "app_id": text(&r.AppID), "private_key": text(&r.PrivateKey),
		"client_id": secret(&r.ClientID), "client_secret": secret(&r.ClientSecret), "webhook_id": secret(&r.WebhookID), "environment": text(&r.Environment),
		"api_url": text(&r.APIURL), "every": duration(&r.Every), "behind": duration(&r.Behind), "pace": duration(&r.Pace),
		"max_redeliveries": func(n node) {
			l.scalar(n, func(text string) error {
				count, _ := strconv.Atoi(text)
				r.MaxRedeliveries = cmp.Or(count, -1)
				return nil
			})
		},
		"since": func(n node) { l.scalar(n, func(text string) (err error) { r.Since, err = parseTime(text); return }) },
	})
	if source.Reconcile = r; !usable || len(l.mistakes) > before {
		return
	}
	if bad := source.CheckReconcile(); bad != nil {
		for _, e := range n.entries {
			if e.name == bad.Field {
				l.failf(e.labelled(e.name), "%s", bad.Problem)
				return
			}
		}
		l.fail(n, bad)
	}
}

// parseTime reads RFC 3339, or a date, which begins in UTC.
func parseTime(text string) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t, err := time.Parse(layout, strings.ToUpper(text)); err == nil {
			return t.UTC(), nil
		}
	}
	return time.Time{}, errors.New("is not a time; write it like 2030-01-31 or 2030-01-31T12:00:00Z")
}

// ParseSince reads a time on the command line, where a duration means that long before now.
func ParseSince(text string, now time.Time) (time.Time, error) {
	if ago, err := parseDuration(text); err == nil {
		return now.Add(-ago).UTC(), nil
	}
	t, err := parseTime(text)
	if err != nil {
		err = errors.New("is not a time; write it like 6h, 2d, 2030-01-31 or 2030-01-31T12:00:00Z")
	}
	return t, err
}
