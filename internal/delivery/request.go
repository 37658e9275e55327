package delivery

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/belay/belay/internal/egress"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/schemes"
)

// The Standard Webhooks headers, in canonical form.
const (
	idHeader        = "Webhook-Id"
	signatureHeader = "Webhook-Signature"
)

var svixNames = map[string]string{idHeader: "Svix-Id", "Webhook-Timestamp": "Svix-Timestamp", signatureHeader: "Svix-Signature"}

// signing is the server settings that bear on signatures.
type signing struct {
	publicURL   string // what providers that sign the URL have signed, without a trailing slash
	svixHeaders bool   // also send the signature under Svix's names
}

// SignAs sets the public URL, and whether Svix's headers are sent too, for later attempts.
func (d *Dispatcher) SignAs(publicURL string, svixHeaders bool) {
	d.signing.Store(&signing{publicURL, svixHeaders})
}

// newRequest builds what one attempt pushes.
func newRequest(snapshot *model.Snapshot, e *model.Endpoint, j *job, options *signing, now time.Time) (egress.Request, error) {
	header, query, err := sign(snapshot, e, j.message, j.Attempts+1, options, now)
	r := egress.Request{
		Trust: egress.Customer, URL: model.WithQuery(e.URL, query), Header: header, Body: j.message.Payload.Body,
		Timeout: e.AttemptTimeout(), TLS: egress.TLS(e.TLS),
	}
	if snapshot.OperatorsOwn() {
		r.Trust = egress.Operator
	}
	return r, err
}

// sign returns the headers of an attempt, and the provider's query.
func sign(snapshot *model.Snapshot, e *model.Endpoint, m *model.Message, attempt int, options *signing, now time.Time) (_ http.Header, query string, _ error) {
	const ours = 6
	header := make(http.Header, ours+strings.Count(string(m.Payload.Headers), "\n"))
	r := schemes.Request{Method: http.MethodPost, Header: header, Body: m.Payload.Body}
	provider, disclosed, err := providerKeys(snapshot, e, now)
	if err != nil {
		return nil, "", err
	}
	for name, value := range m.Payload.Headers.All() {
		r.Header[name] = append(r.Header[name], disclosed.Unmask(value))
	}
	// A Standard Webhooks provider's id is the one that its handlers dedupe on.
	standard := provider != nil && provider.StandardWebhooks()
	id := m.EventID
	if !standard || id == "" {
		id = m.PublicID()
	}
	r.Header[idHeader] = []string{id}
	r.Header["Belay-Event-Type"] = []string{headerText(m.EventType)}
	r.Header["Belay-Attempt"] = []string{strconv.Itoa(attempt)}
	if r.Header["User-Agent"] == nil {
		r.Header["User-Agent"] = []string{"Belay"}
	}

	keys, err := snapshot.EndpointKeys(e, now)
	if err != nil {
		return nil, "", err
	}
	if err := keys.Sign(r, now); err != nil {
		return nil, "", fmt.Errorf("sign: %w", err)
	}
	query = disclosed.UnmaskQuery(m.Payload.Query)
	if provider != nil {
		query = provider.SignQuery(query)
		r.URL = snapshot.Source.SignedURL(options.publicURL, m.TrailingSlash, query)
		if err := signAsProvider(r, provider, now); err != nil {
			return nil, "", fmt.Errorf("sign as the provider: %w", err)
		}
	}
	if options.svixHeaders || standard {
		for name, svix := range svixNames {
			r.Header[svix] = r.Header[name]
		}
	}
	for name, value := range e.Headers {
		if name = http.CanonicalHeaderKey(name); provider == nil || !provider.Carries(name) {
			r.Header[name] = []string{value}
		}
	}
	return r.Header, query, nil
}

// providerKeys returns the keys that sign as the provider, and those whose secret
// goes back where it was masked. Either may be nil: a pull is never given the
// source's secret, with which its token could forge events.
func providerKeys(snapshot *model.Snapshot, e *model.Endpoint, now time.Time) (signer, disclosed *model.Keyring, _ error) {
	if snapshot.Source == nil || e.Pull && snapshot.Source.Scheme.SendsSecret() {
		return nil, nil, nil
	}
	keys, err := snapshot.SourceKeys(now)
	if e.Pull {
		return keys, nil, err
	}
	return keys, keys, err
}

// signAsProvider makes the provider's signature afresh, so that a handler
// written for the provider accepts the request however late it is. One that
// cannot be made is in the body or among the kept headers, if it is safe there.
func signAsProvider(r schemes.Request, keys *model.Keyring, now time.Time) error {
	if !keys.CanSign() {
		return nil
	}
	if !keys.StandardWebhooks() {
		return keys.Sign(r, now)
	}
	// Both signatures belong in one header, so the provider's is made apart.
	ours := r.Header
	r.Header = http.Header{idHeader: ours[idHeader]}
	if err := keys.Sign(r, now); err != nil {
		return err
	}
	ours.Set(signatureHeader, r.Header.Get(signatureHeader)+" "+ours.Get(signatureHeader))
	return nil
}

// headerText percent-encodes text that is not printable ASCII.
func headerText(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return url.PathEscape(text)
	}
	return text
}
