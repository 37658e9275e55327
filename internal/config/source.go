package config

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/schemes"
)

// unverified names both the provider and the algorithm that check nothing.
const unverified = "none"

const maxCount = 10_000_000

func lookupProvider(name string) (schemes.Scheme, error) {
	scheme, ok := schemes.Lookup(name)
	switch {
	case name == "":
		return scheme, fmt.Errorf("is missing; give one of %s", strings.Join(schemes.Providers(), ", "))
	case !ok:
		return scheme, fmt.Errorf("unknown provider; %s", suggest(name, schemes.Providers()))
	}
	return scheme, nil
}

func (l *loader) sources(n node) {
	for _, e := range l.entries(n) {
		l.config.Sources = append(l.config.Sources, l.source(e))
	}
}

func (l *loader) source(e entry) model.Declaration {
	n := e.labelled("source")
	l.check(node{line: e.line}, model.CheckName(e.name))
	d := model.Declaration{Source: model.Source{Name: e.name, Origin: model.Declared}}

	// These depend on the provider, which may come after them.
	given := map[string]node{}
	keep := func(n node) { given[n.key] = n }
	scheme := &d.Source.Scheme
	lacks := l.fields(n, fields{
		"provider": func(n node) {
			l.scalar(n, func(text string) (err error) { *scheme, err = lookupProvider(text); return })
		},
		"secrets": keep, "scheme": keep, "tolerance": keep, "reconcile": keep, "contract": keep,
		"throttle_rate": func(n node) { d.ThrottleRate = l.throttleRate(n) },
		"max_backlog": func(n node) {
			l.scalar(n, func(text string) (err error) { d.MaxBacklog, err = parseCountOrOff(text, model.BacklogCeiling); return })
		},
		"alerts":       func(n node) { d.Source.Alerts = l.alerts(n) },
		"destinations": func(n node) { d.Destinations = l.destinations(n) },
	})
	if lacks["provider"] {
		l.failf(n, "has no provider; add provider: with one of %s", strings.Join(schemes.Providers(), ", "))
	}
	usable := scheme.Name != "" && l.adjustScheme(scheme, n, given)

	contract, stated := given["contract"]
	if stated {
		d.Source.Contract = l.contract(contract, scheme, usable)
	}
	if !slices.ContainsFunc(contract.entries, func(e entry) bool { return e.name == "dedupe_identical" }) {
		d.Source.Contract.IdenticalWindow = model.DefaultContract(scheme).IdenticalWindow
	}
	if secrets, ok := given["secrets"]; ok {
		d.Source.Secrets = l.sourceSecrets(secrets, *scheme, usable)
	} else if scheme.Name != "" && scheme.Name != unverified && lacks["secrets"] {
		l.failf(n, `has no secrets; add secrets: ["${NAME}"], with the variable that holds the provider's secret`)
	}
	if settings, ok := given["reconcile"]; ok {
		l.reconcile(settings, &d.Source, usable && len(d.Source.Secrets) > 0)
	}
	return d
}

func (l *loader) alerts(n node) (a model.Alerts) {
	period := func(d *time.Duration) func(node) {
		return func(n node) {
			l.scalar(n, func(text string) (err error) { *d, err = parsePeriodOrOff(text); return })
		}
	}
	l.fields(n, fields{
		"refusals": func(n node) {
			l.scalar(n, func(text string) (err error) { a.Refusals, err = parseCountOrOff(text, maxCount); return })
		},
		"dead_letters": func(n node) {
			l.scalar(n, func(text string) error {
				wanted, err := parseBool(text)
				a.MuteDeadLetters = !wanted
				return err
			})
		},
		"silence": period(&a.Silence), "backlog_age": period(&a.BacklogAge),
	})
	return a
}

// sourceSecrets reads the secrets, and tries them with the scheme if it is usable.
func (l *loader) sourceSecrets(n node, scheme schemes.Scheme, usable bool) model.Secrets {
	items, ok := l.list(n)
	var values []string
	var secrets model.Secrets
	for _, item := range items {
		if secret := l.sourceSecret(item); secret.Value != "" {
			secrets, values = append(secrets, secret), append(values, secret.Value)
		}
	}
	if ok && usable && len(values) == len(items) {
		err := trySecrets(scheme, values...)
		if bad, ok := errors.AsType[*schemes.SecretError](err); ok {
			n = items[bad.Index]
		}
		l.check(n, err)
	}
	return secrets
}

func trySecrets(scheme schemes.Scheme, secrets ...string) error {
	keys, err := schemes.New(scheme, secrets...)
	if err != nil {
		return err
	}
	return keys.CheckSimulator()
}

// adjustScheme applies a source's scheme and tolerance to its provider's
// preset, and reports whether the result is usable.
func (l *loader) adjustScheme(scheme *schemes.Scheme, source node, given map[string]node) bool {
	before := len(l.mistakes)
	places := map[string]node{} // by path within the scheme
	overrides, overridden := given["scheme"]
	if overridden {
		l.override(overrides, reflect.ValueOf(scheme).Elem(), "", places)
		scheme.Algorithm = strings.ToLower(scheme.Algorithm)
	}
	window, set := places["timestamp.tolerance"]
	if n, ok := given["tolerance"]; ok {
		if set {
			l.failf(n, "is also given on line %d; keep only one", window.line)
		}
		window, set = n, true
		l.override(n, reflect.ValueOf(&scheme.Timestamp.Tolerance).Elem(), "timestamp.tolerance", places)
	}
	switch t := &scheme.Timestamp; {
	case len(l.mistakes) > before:
	case set && t.From == "":
		l.failf(window, "has no effect, since this source's scheme signs no timestamp; remove it")
	case scheme.Algorithm == unverified && scheme.Name != unverified:
		l.failf(places["algorithm"], "none would accept every request; if that is meant, say provider: none")
	case scheme.Algorithm != unverified && scheme.Name == unverified:
		l.failf(places["algorithm"], "provider none verifies nothing; use provider hmac, token or basic")
	case t.From != "" && t.Tolerance == 0:
		t.Tolerance = schemes.DefaultTolerance
	}
	if len(l.mistakes) > before {
		return false
	}

	err := scheme.Validate()
	at := source
	if overridden {
		at = overrides
	}
	if bad, ok := errors.AsType[*schemes.SchemeError](err); ok {
		if n, ok := places[bad.Field]; ok {
			at = n
		}
		at.key = "scheme"
	}
	return l.check(at, err)
}

// override reads n into a part of a scheme. It goes by the JSON names, so that
// a field added to schemes.Scheme needs no code here.
func (l *loader) override(n node, part reflect.Value, path string, places map[string]node) {
	places[path] = n
	switch target := part.Addr().Interface().(type) {
	case *string:
		read := l.scalar
		if path == "verify_token" || path == "paypal.client_secret" {
			read = l.secret
		}
		read(n, func(text string) error { *target = text; return nil })
	case *bool:
		l.scalar(n, func(text string) (err error) { *target, err = parseBool(text); return })
	case *int:
		l.scalar(n, func(text string) (err error) {
			if *target, err = strconv.Atoi(text); err != nil {
				return errors.New("must be a whole number")
			}
			return nil
		})
	case *time.Duration:
		l.scalar(n, func(text string) (err error) { *target, err = parseTolerance(text); return })
	case *[]string:
		*target = nil
		items, _ := l.list(n)
		for _, item := range items {
			l.scalar(item, func(text string) error { *target = append(*target, text); return nil })
		}
	default:
		if part.Kind() != reflect.Struct {
			l.failf(n, "cannot be set in the file; remove it")
			return
		}
		readers := fields{}
		for field, value := range part.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if path := strings.TrimPrefix(path+"."+name, "."); field.IsExported() && path != "name" {
				readers[name] = func(n node) { l.override(n, value, path, places) }
			}
		}
		l.fields(n, readers)
	}
}
