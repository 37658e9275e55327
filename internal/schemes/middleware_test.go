package schemes_test

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/belay/belay/internal/schemes"
)

// A door is the middleware before a handler that records what reaches it.
type door struct {
	http.Handler
	log    bytes.Buffer
	passed []schemes.Verified
}

func newDoor(t *testing.T, k *schemes.Keyring, o schemes.MiddlewareOptions) *door {
	t.Helper()
	d := new(door)
	o.Log = slog.New(slog.NewTextHandler(&d.log, nil))
	if o.Remote == nil {
		o.Remote = serving(certificate()).Remote
	}
	verify, err := k.Middleware(o)
	must(t, err)
	d.Handler = verify(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v, ok := schemes.FromContext(r.Context())
		body, err := io.ReadAll(r.Body)
		equal(t, "verified, with the body to read again", ok && err == nil && bytes.Equal(body, v.Body), true)
		d.passed = append(d.passed, v)
		v.Reply.Send(w)
	}))
	return d
}

// knock sends r as a proxy would pass it on: to another host and path.
func (d *door) knock(r schemes.Request, changes ...func(*http.Request)) *httptest.ResponseRecorder {
	_, query, _ := strings.Cut(r.URL, "?")
	proxied, w := httptest.NewRequest(r.Method, "/inner?"+query, bytes.NewReader(r.Body)), httptest.NewRecorder()
	proxied.Header = r.Header
	for _, change := range changes {
		change(proxied)
	}
	d.ServeHTTP(w, proxied)
	return w
}

// atNow runs a test with the clock stopped at the fixtures' time.
func atNow(t *testing.T, test func(t *testing.T)) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(now))
		test(t)
	})
}

func TestTheMiddlewarePassesEachProvidersEventsAndNoUnsignedOnes(t *testing.T) {
	for _, provider := range schemes.Providers() {
		if provider == "none" {
			continue
		}
		t.Run(provider, func(t *testing.T) {
			atNow(t, func(t *testing.T) {
				s := newSender(t, provider)
				d := newDoor(t, s.Keyring, schemes.MiddlewareOptions{PublicURL: request("").URL + "?stale=1"})
				r := s.send("{ \"id\": \"é\", \"type\": \"paid\", \"events\": [1] }\r\n")
				want, err := s.VerifyWith(t.Context(), s.remote, r, now)
				must(t, err)
				w := d.knock(r)
				if w.Code != s.Reply().Status || w.Body.String() != s.Reply().Body || len(d.passed) != 1 {
					t.Fatalf("got %d %q, and %d events passed", w.Code, w.Body, len(d.passed))
				}
				equal(t, "event", d.passed[0].Event, want)
				equal(t, "body", string(d.passed[0].Body), string(r.Body))

				w = d.knock(request(`{"id":"forged"}`))
				equal(t, "unsigned", w.Code, http.StatusUnauthorized)
				equal(t, "says why", w.Body.Len() > 0, provider != "xero")
				equal(t, "events passed", len(d.passed), 1)
			})
		})
	}
}

func TestNoMistakeLeavesTheMiddlewareOpen(t *testing.T) {
	for _, provider := range append(schemes.Providers(), "", secret) {
		for _, secrets := range [][]string{nil, {""}, {" \n"}, {secret, ""}} {
			if verify, err := schemes.Middleware(provider, secrets...); verify != nil || err == nil || strings.Contains(err.Error(), secret) {
				t.Errorf("%s with %q: %v", provider, secrets, err)
			}
		}
	}
	if _, err := schemes.Middleware("standard-webhooks", "whsec_"); err == nil {
		t.Error("a bare prefix is taken for a key")
	}
	for _, o := range []schemes.MiddlewareOptions{{}, {PublicURL: "/hooks"}, {PublicURL: "example.com"}, {PublicURL: "https://example.com", MaxBody: -1}} {
		if _, err := keyring(t, "square", "", secret).Middleware(o); err == nil {
			t.Errorf("%+v is accepted", o)
		}
	}
	_, ok := schemes.FromContext(t.Context())
	equal(t, "verified without the middleware", ok, false)
}

func TestTheMiddlewareNamesWhatItRefuses(t *testing.T) {
	k := keyring(t, "stripe", "", secret)
	body := func(r io.Reader, length int64) func(*http.Request) {
		return func(to *http.Request) { to.Body, to.ContentLength = io.NopCloser(r), length }
	}
	broken := iotest.ErrReader(errors.New("cut off"))
	for name, c := range map[string]struct {
		change func(*http.Request)
		status int
		text   string
	}{
		"at the limit":        {func(*http.Request) {}, 200, ""},
		"altered":             {body(strings.NewReader("[]"), 2), 401, "no signature in"},
		"unsigned, unread":    {func(r *http.Request) { body(broken, 2)(r); clear(r.Header) }, 401, "Stripe-Signature"},
		"late":                {func(*http.Request) { time.Sleep(time.Hour) }, 401, "1h0m0s old"},
		"method":              {func(r *http.Request) { r.Method = "GET" }, 405, "method"},
		"long, unread":        {body(broken, 3), 413, "2 bytes"},
		"long, chunked":       {body(strings.NewReader("{} "), -1), 413, "2 bytes"},
		"cut off":             {body(broken, 2), 400, "whole"},
		"read by a parser":    {body(http.NoBody, 2), 500, "ahead of it"},
		"closed by a handler": {body(iotest.ErrReader(http.ErrBodyReadAfterClose), -1), 500, "ahead of it"},
	} {
		atNow(t, func(t *testing.T) {
			d := newDoor(t, k, schemes.MiddlewareOptions{MaxBody: 2})
			w := d.knock(signed(t, k, "{}", now), c.change)
			equal(t, name+": status", w.Code, c.status)
			equal(t, name+": "+w.Body.String(), strings.Contains(w.Body.String(), c.text), true)
			equal(t, name+": passed", len(d.passed) == 1, c.status == 200)
			d.knock(request(""))
			equal(t, name+": lines logged in one second", strings.Count(d.log.String(), "\n"), 1)
		})
	}
}

func TestTheMiddlewareAnswersHandshakesItself(t *testing.T) {
	atNow(t, func(t *testing.T) {
		slack, get := keyring(t, "slack", "", secret), request("")
		get.Method, get.URL = "GET", "?challenge=<b>"
		for want, c := range map[string]struct {
			keys *schemes.Keyring
			schemes.Request
		}{
			`{"challenge":"abc"}`: {slack, signed(t, slack, `{"type":"url_verification","challenge":"abc"}`, now)},
			"":                    {slack, request("ssl_check=1")},
			"<b>":                 {keyring(t, "dropbox", "", secret), get},
		} {
			d := newDoor(t, c.keys, schemes.MiddlewareOptions{})
			w := d.knock(c.Request)
			if w.Code != 200 || w.Body.String() != want || len(d.passed) > 0 || want != "" && w.Header().Get("X-Content-Type-Options") != "nosniff" {
				t.Errorf("got %d %q %v, want %q", w.Code, w.Body, w.Header(), want)
			}
		}
		w := newDoor(t, keyring(t, "svix", "", secret), schemes.MiddlewareOptions{}).knock(request("", "Webhook-Challenge", "abc"))
		equal(t, "answer in a header", strings.HasPrefix(w.Header().Get("Webhook-Challenge-Response"), "v1,"), true)

		sns, confirm := serving(certificate()), snsOrigin+"/?Action=ConfirmSubscription"
		d := newDoor(t, keyring(t, "aws-sns", "", topic), schemes.MiddlewareOptions{Remote: sns.Remote})
		subscription := request(snsBody("SubscriptionConfirmation", "m", confirm))
		equal(t, "subscription", d.knock(subscription).Code, 200)
		equal(t, "confirmed at", sns.calls[len(sns.calls)-1], confirm)
		sns.answer = func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }
		equal(t, "while SNS is down", d.knock(subscription).Code, http.StatusServiceUnavailable)
		equal(t, "events passed", len(d.passed), 0)
	})
}

func TestReceiversPullInNoDatabaseAndNoGateway(t *testing.T) {
	imports := func(dir string) string {
		out, err := exec.Command("go", "list", "-deps", "-f", `{{if not .Standard}}{{.ImportPath}}{{else if eq .ImportPath "database/sql"}}sql{{end}}`, dir).Output()
		must(t, err)
		return strings.Join(strings.Fields(strings.ReplaceAll(string(out), "github.com/", "")), " ")
	}
	const own = "tidwall/match tidwall/pretty tidwall/gjson golang.org/x/sync/singleflight golang.org/x/time/rate belay/belay/internal/schemes"
	equal(t, "signature", imports("."), own)
	equal(t, "inbox", imports("../inbox"), "sql "+own+" belay/belay/inbox")
}
