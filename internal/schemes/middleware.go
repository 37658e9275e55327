package schemes

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// Middleware returns net/http middleware that lets through only the events
// that a built-in provider has signed with one of the secrets. A missing or
// empty secret is an error. See [Keyring.Middleware] for the rest, and for options.
//
// Behind Belay, name the source's provider and its secret, or else
// "standard-webhooks" and the destination's.
func Middleware(provider string, secrets ...string) (func(http.Handler) http.Handler, error) {
	scheme, ok := Lookup(provider)
	if !ok {
		// The name is not quoted, as it may be a secret in the wrong place.
		return nil, fmt.Errorf("the provider is unknown; choose one of %s", strings.Join(Providers(), ", "))
	}
	keys, err := New(scheme, secrets...)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", scheme.Name, err)
	}
	return keys.Middleware(MiddlewareOptions{})
}

// MiddlewareOptions are the settings of [Keyring.Middleware].
type MiddlewareOptions struct {
	// PublicURL is the whole URL that the provider was given, which behind Belay
	// is the source's. Schemes that sign the URL need it, since a proxy may
	// change the request's own. The query is taken from each request.
	PublicURL string
	// MaxBody is the most bytes that a body may have: 32 MiB if zero, as in Belay.
	MaxBody int64
	// Remote reaches PayPal and Amazon SNS: through [http.DefaultTransport] if nil.
	Remote *Remote
	// Log is told why requests are refused, at most once a second: [slog.Default] if nil.
	Log *slog.Logger
}

// Middleware returns net/http middleware that verifies each request. The next
// handler finds the event with [FromContext], and can read the raw body again
// from the request. It must come before anything else that reads the body.
//
// It answers the provider's handshakes itself, and refuses with 401 (not
// verified), 405, 413, or 503 (PayPal or SNS cannot be asked), giving the reason.
//
// It remembers nothing, so repeats pass, and so does a Mailgun or PayPal
// signature that is used again with another body (see [Event.Nonce]). Package
// inbox stops both, and so does Belay.
func (k *Keyring) Middleware(o MiddlewareOptions) (func(http.Handler) http.Handler, error) {
	switch u, err := url.Parse(o.PublicURL); {
	case k.algorithm == algorithmNone:
		return nil, errors.New("the provider none would let every request through; behind Belay, verify standard-webhooks with the destination's secret")
	case o.MaxBody < 0:
		return nil, errors.New("MaxBody is negative; give a number of bytes, or zero for the default")
	case o.PublicURL == "" && k.SignsURL():
		return nil, errors.New("this provider signs the URL; call Keyring.Middleware with PublicURL set to the one that it was given")
	case o.PublicURL != "" && (err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http"):
		return nil, errors.New("PublicURL is no absolute URL; write it like https://example.com/hooks")
	}
	o.PublicURL, _, _ = strings.Cut(o.PublicURL, "?")
	o.MaxBody = cmp.Or(o.MaxBody, 32<<20)
	if o.Remote == nil {
		o.Remote = NewRemote(http.DefaultTransport)
	}
	return func(next http.Handler) http.Handler { return &guard{MiddlewareOptions: o, keys: k, next: next} }, nil
}

// Verified is a request that the middleware has let through.
type Verified struct {
	Event
	Request
	// Reply is what the provider takes for success. Most take any 2xx.
	Reply Reply
}

type verifiedKey struct{}

// FromContext returns what the middleware verified, given the request's
// context. It reports false if the request has not come through the middleware.
func FromContext(ctx context.Context) (Verified, bool) {
	v, ok := ctx.Value(verifiedKey{}).(Verified)
	return v, ok
}

// Send writes the reply as a whole response.
func (r Reply) Send(w http.ResponseWriter) {
	if r.ContentType != "" {
		w.Header().Set("Content-Type", r.ContentType)
		w.Header().Set("X-Content-Type-Options", "nosniff")
	}
	w.WriteHeader(cmp.Or(r.Status, http.StatusOK))
	_, _ = io.WriteString(w, r.Body) // the sender has gone, and will try again
}

// A guard is the middleware in front of one handler.
type guard struct {
	MiddlewareOptions
	keys   *Keyring
	next   http.Handler
	logged atomic.Int64 // the Unix second of the latest line
}

var (
	errWrongMethod = errors.New("this provider sends no events by this method")
	errBodyTaken   = errors.New("something has read the body before its signature was checked; put the signature middleware ahead of it")
)

func (g *guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	v, err := g.verify(w, r)
	switch {
	case err != nil:
		g.refuse(w, r, err)
	case v.Handshake != nil:
		maps.Copy(w.Header(), v.Handshake.Header)
		v.Handshake.Send(w)
	default:
		r = r.WithContext(context.WithValue(r.Context(), verifiedKey{}, v))
		r.Body = io.NopCloser(bytes.NewReader(v.Body))
		g.next.ServeHTTP(w, r)
	}
}

func (g *guard) verify(w http.ResponseWriter, r *http.Request) (v Verified, err error) {
	arrived := time.Now()
	from, _ := netip.ParseAddrPort(r.RemoteAddr) // a Unix socket has none
	v.Reply, v.Request = g.keys.Reply(), Request{Method: r.Method, URL: g.PublicURL, Header: r.Header, Sender: from.Addr()}
	if r.URL.RawQuery != "" {
		v.URL += "?" + r.URL.RawQuery
	}
	if g.keys.Greets(v.Request) {
		v.Body, _ = readBody(w, r, min(g.MaxBody, MaxHandshake)) // without it, the head alone decides
		v.Handshake, err = g.keys.Greet(v.Request)
		return v, err
	}
	if !slices.Contains(g.keys.Methods(), r.Method) {
		return v, errWrongMethod
	}
	if err := g.keys.Screen(v.Request, arrived); err != nil {
		return v, err
	}
	if v.Body, err = readBody(w, r, g.MaxBody); err != nil {
		return v, err
	}
	if v.Event, err = g.keys.VerifyWith(r.Context(), g.Remote, v.Request, arrived); err == nil && v.Handshake != nil {
		err = g.Remote.Confirm(r.Context(), v.Handshake)
	}
	return v, err
}

// readBody takes memory as bytes arrive, and not on the word of Content-Length.
func readBody(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, error) {
	if r.ContentLength > limit {
		return nil, &http.MaxBytesError{Limit: limit}
	}
	if r.Body == nil { // as in a request that a test has made
		return nil, nil
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	switch {
	case errors.Is(err, http.ErrBodyReadAfterClose), err == nil && len(body) == 0 && r.ContentLength > 0:
		return nil, errBodyTaken
	case err != nil:
		return nil, err
	}
	return body, nil
}

// refuse answers 5xx for whatever is not the sender's fault, since some
// providers give up on an event after any 4xx.
func (g *guard) refuse(w http.ResponseWriter, r *http.Request, err error) {
	status, text := http.StatusBadRequest, "the body did not arrive whole"
	if invalid, ok := errors.AsType[*Error](err); ok {
		status, text = http.StatusUnauthorized, invalid.Message
	} else if large, ok := errors.AsType[*http.MaxBytesError](err); ok {
		status, text = http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is larger than the limit of %d bytes", large.Limit)
	}
	switch {
	case errors.Is(err, errWrongMethod):
		w.Header().Set("Allow", strings.Join(g.keys.Methods(), ", "))
		status, text = http.StatusMethodNotAllowed, err.Error()
	case errors.Is(err, errBodyTaken):
		status, text = http.StatusInternalServerError, err.Error()
	case errors.Is(err, ErrUnavailable):
		w.Header().Set("Retry-After", "5")
		status, text = http.StatusServiceUnavailable, ErrUnavailable.Error()
	}
	if now := time.Now().Unix(); g.logged.Swap(now) != now {
		cmp.Or(g.Log, slog.Default()).WarnContext(r.Context(), "webhook refused", "status", status, "error", err)
	}
	if g.keys.Reply().EmptyErrors {
		w.WriteHeader(status)
		return
	}
	http.Error(w, text, status)
}
