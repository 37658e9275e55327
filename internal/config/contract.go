package config

import (
	"errors"
	"net/netip"
	"strings"

	"github.com/belay/belay/internal/expr"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/schemes"
)

// contract reads a source's contract, and tries it with the scheme if that is usable.
func (l *loader) contract(n node, scheme *schemes.Scheme, usable bool) (c model.Contract) {
	before := len(l.mistakes)
	readers := fields{
		"accounts": func(n node) { c.Accounts = l.texts(n) },
		"events":   func(n node) { c.EventTypes = l.texts(n) },
		"mode": func(n node) {
			l.scalar(n, func(text string) error { c.Mode = strings.ToLower(text); return nil })
		},
		"addresses": func(n node) {
			items, _ := l.list(n)
			c.Addresses = make([]netip.Prefix, len(items))
			for i, item := range items {
				l.scalar(item, func(text string) (err error) { c.Addresses[i], err = model.ParseRange(text); return })
			}
		},
		"client_certificate": func(n node) { c.ClientCertificate = l.clientCertificate(n) },
		"dedupe":             func(n node) { c.Dedupe = l.dedupe(n) },
		"dedupe_identical": func(n node) {
			l.scalar(n, func(text string) (err error) { c.IdenticalWindow, err = parsePeriodOrOff(text); return })
		},
	}
	l.fields(n, readers)
	if len(l.mistakes) > before || !usable {
		return c
	}
	if bad, ok := errors.AsType[*model.ContractError](c.Check(scheme)); ok {
		for _, e := range n.entries {
			if e.name == bad.Term {
				n = e.labelled(e.name)
			}
		}
		l.failf(n, "%s", bad.Problem)
	}
	return c
}

// texts never returns nil, which would mean that the list was left out.
func (l *loader) texts(n node) []string {
	items, _ := l.list(n)
	texts := make([]string, len(items))
	for i, item := range items {
		l.scalar(item, func(text string) error { texts[i] = text; return nil })
	}
	return texts
}

func (l *loader) clientCertificate(n node) *model.ClientCertificate {
	c := new(model.ClientCertificate)
	l.fields(n, fields{
		"ca_file": func(n node) {
			l.path(n, func(path string) (err error) { c.CA, err = l.readNamed(path); return })
		},
		"names": func(n node) { c.Names = l.texts(n) },
	})
	return c
}

func (l *loader) dedupe(n node) *model.Dedupe {
	d := new(model.Dedupe)
	l.fields(n, fields{
		"key": func(n node) {
			l.scalar(n, func(text string) error { d.Key = text; return expr.CheckKey(text) })
		},
		"events": func(n node) { d.EventTypes = l.texts(n) },
		"window": func(n node) {
			l.scalar(n, func(text string) (err error) { d.Window, err = parsePeriod(text); return })
		},
	})
	return d
}
