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
	"github.com/belay/belay/signature"
)

// The Standard Webhooks headers, in canonical form.
const (
	idHeader        = "Webhook-Id"
	signatureHeader = "Webhook-Signature"
)

var svixNames = map[string]string{idHeader: "Svix-Id", "Webhook-Timestamp": "Svix-Timestamp", signatureHeader: "Svix-Signature"}

// newRequest builds and signs what one attempt sends.
func newRequest(snapshot *model.Snapshot, e *model.Endpoint, j *job, options Options, now time.Time) (egress.Request, error) {
	m := j.message
	r := egress.Request{
		Trust: egress.Customer, URL: e.URL, Header: make(http.Header, 16), Body: m.Payload.Body,
		Timeout: e.AttemptTimeout(), TLS: egress.TLS(e.TLS),
	}
	var provider *model.Keys
	if snapshot.Source != nil {
		var err error
		if provider, err = snapshot.SourceKeys(now); err != nil {
			return r, err
		}
	}
	for name, value := range m.Payload.Headers.All() {
		r.Header[name] = append(r.Header[name], provider.Unmask(value))
	}
	// A Standard Webhooks provider's id is the one that its handlers dedupe on.
	standard := provider != nil && provider.StandardWebhooks()
	id := m.EventID
	if !standard || id == "" {
		id = m.PublicID()
	}
	r.Header[idHeader] = []string{id}
	r.Header["Belay-Event-Type"] = []string{headerText(m.EventType)}
	r.Header["Belay-Attempt"] = []string{strconv.Itoa(j.Attempts + 1)}
	if r.Header["User-Agent"] == nil {
		r.Header["User-Agent"] = []string{"Belay"}
	}

	keys, err := snapshot.EndpointKeys(e, now)
	if err != nil {
		return r, err
	}
	if err := keys.Sign(signature.Request{Header: r.Header, Body: r.Body}, now); err != nil {
		return r, fmt.Errorf("sign: %w", err)
	}
	if provider != nil {
		r.Trust = egress.Operator
		if err := signAsProvider(&r, snapshot.Source, provider, m, options, now); err != nil {
			return r, fmt.Errorf("sign as the provider: %w", err)
		}
	}
	if options.SvixHeaders || standard {
		for name, svix := range svixNames {
			r.Header[svix] = r.Header[name]
		}
	}
	for name, value := range e.Headers {
		if name = http.CanonicalHeaderKey(name); provider == nil || !provider.Carries(name) {
			r.Header[name] = []string{value}
		}
	}
	return r, nil
}

// signAsProvider adds the provider's query, and makes its signature afresh so
// that a handler written for the provider accepts the request however late it is.
func signAsProvider(r *egress.Request, source *model.Source, keys *model.Keys, m *model.Message, options Options, now time.Time) error {
	query := keys.SignQuery(keys.UnmaskQuery(m.Payload.Query))
	r.URL = withQuery(r.URL, query)
	if !keys.CanSign() {
		return nil
	}
	signed := signature.Request{Method: http.MethodPost, URL: source.URL(options.PublicURL, query), Header: r.Header, Body: r.Body}
	if !keys.StandardWebhooks() {
		return keys.Sign(signed, now)
	}

	// Both signatures belong in one header, so the provider's is made apart.
	id := r.Header[idHeader]
	signed.Header = http.Header{idHeader: id}
	if err := keys.Sign(signed, now); err != nil {
		return err
	}
	r.Header.Set(signatureHeader, signed.Header.Get(signatureHeader)+" "+r.Header.Get(signatureHeader))
	return nil
}

// withQuery adds a provider's query to a destination's URL. No signature covers
// it, so it may not override a parameter that the operator wrote.
func withQuery(destination, query string) string {
	if query == "" {
		return destination
	}
	u, err := url.Parse(destination)
	if err != nil {
		return destination // the client reports it
	}
	own := u.Query()
	for pair := range strings.SplitSeq(query, "&") {
		name, _, _ := strings.Cut(pair, "=")
		if name, _ = url.QueryUnescape(name); own.Has(name) {
			continue
		}
		if u.RawQuery != "" {
			u.RawQuery += "&"
		}
		u.RawQuery += strings.ReplaceAll(pair, "#", "%23")
	}
	return u.String()
}

// headerText percent-encodes text that is not printable ASCII.
func headerText(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return url.PathEscape(text)
	}
	return text
}
