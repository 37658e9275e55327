package egress

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestPostSendsWhatItWasGivenAndNothingElse(t *testing.T) {
	n := &network{TB: t}
	server := n.serve(nil, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Header.Del("Connection")
		w.Header().Set("Retry-After", "7")
		w.Header().Set("Content-Encoding", "gzip")
		w.WriteHeader(http.StatusTooManyRequests)
		fmt.Fprintf(w, "%s %s %v %s", r.Method, r.RequestURI, r.Header, body)
	})
	c := n.client(Policy{})
	for _, want := range []struct {
		header     http.Header
		body, seen string
	}{
		{http.Header{"User-Agent": {"b"}}, "\x00\xff", "map[Content-Length:[2] User-Agent:[b]]"},
		{http.Header{"User-Agent": {"b"}}, "", "map[Content-Length:[0] User-Agent:[b]]"},
		{http.Header{"User-Agent": {"b"}, "Idempotency-Key": {"k"}}, "x", "map[Content-Length:[1] Idempotency-Key:[k] User-Agent:[b]]"},
		{http.Header{"User-Agent": {"b"}, "idempotency-key": {"k"}}, "x", "map[Content-Length:[1] Idempotency-Key:[k] User-Agent:[b]]"},
	} {
		r := Request{Trust: Operator, URL: server.URL + "/a%2Fb?x=%20", Header: want.header.Clone(), Body: []byte(want.body)}
		resp := wantStatus(t, c, r, 429)
		if string(resp.Body) != "POST /a%2Fb?x=%20 "+want.seen+" "+want.body || resp.RetryAfter != "7" {
			t.Errorf("got %q, Retry-After %q", resp.Body, resp.RetryAfter)
		}
		if !reflect.DeepEqual(r.Header, want.header) {
			t.Errorf("the caller's header became %v", r.Header)
		}
	}
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	n := &network{TB: t}
	server := n.serve(nil, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/moved" {
			http.Redirect(w, r, "/moved", http.StatusTemporaryRedirect)
		}
	})
	wantStatus(t, n.client(Policy{}), event(Operator, server.URL), 307)
}

func TestABodyIsCutTo1KiBAndDrainedUpTo64(t *testing.T) {
	for size, connections := range map[int]int64{0: 1, 2: 1, 1 << 10: 1, 1<<10 + 1: 1, 64 << 10: 1, 1 << 20: 2} {
		for _, chunked := range []bool{false, true} {
			n := &network{TB: t}
			server := n.serve(nil, func(w http.ResponseWriter, _ *http.Request) {
				if chunked {
					w.Header().Set("Transfer-Encoding", "chunked")
				} else {
					w.Header().Set("Content-Length", strconv.Itoa(size))
				}
				_, _ = w.Write(make([]byte, size))
			})
			c := n.client(Policy{})
			for range 2 {
				if got := len(wantStatus(t, c, event(Operator, server.URL), 200).Body); got != min(size, 1<<10) {
					t.Errorf("kept %d bytes of %d", got, size)
				}
			}
			wantCount(t, fmt.Sprintf("connections for %d bytes, chunked %t", size, chunked), &n.dials, connections)
		}
	}
}

func TestAStatusStandsWhateverBecomesOfTheBody(t *testing.T) {
	stall := func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }
	for name, c := range map[string]struct {
		status  int
		head    string
		then    func(net.Conn)
		timeout time.Duration
	}{
		"stalls":     {200, "Content-Length: 9", stall, time.Second},
		"breaks off": {200, "Content-Length: 9", func(net.Conn) {}, time.Hour},
		"upgrades":   {101, "Connection: Upgrade\r\nUpgrade: websocket", stall, time.Hour},
		"never ends": {200, "Connection: close", func(conn net.Conn) {
			for err := error(nil); err == nil; {
				_, err = conn.Write(make([]byte, 4096))
			}
		}, time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			n := &network{TB: t}
			r := event(Operator, n.serveRaw(func(conn net.Conn, _ *http.Request) {
				fmt.Fprintf(conn, "HTTP/1.1 %d X\r\n%s\r\n\r\nok", c.status, c.head)
				c.then(conn)
			}).URL)
			r.Timeout = c.timeout
			if resp := wantStatus(t, n.client(Policy{}), r, c.status); c.status == 200 && !strings.HasPrefix(string(resp.Body), "ok") {
				t.Errorf("body %q", resp.Body)
			}
		})
	}
}

func TestEachFailureIsNamed(t *testing.T) {
	n := &network{TB: t}
	raw := func(answer string) string {
		return n.serveRaw(func(conn net.Conn, _ *http.Request) { _, _ = io.WriteString(conn, answer) }).URL
	}
	live, closed := n.serve(nil, accept), n.serve(nil, accept)
	cases := []struct{ name, url, kind string }{
		{"unknown name", "https://unknown.test", KindDNS},
		{"closed port", closed.URL, KindRefused},
		{"hang-up", raw(""), KindReset},
		{"hang-up within the headers", raw("HTTP/1.1 200 OK\r\n"), KindReset},
		{"RST", n.serveRaw(func(conn net.Conn, _ *http.Request) { _ = conn.(*net.TCPConn).SetLinger(0) }).URL, KindReset},
		{"unknown CA", n.serve(&tls.Config{}, accept).URL, KindTLS},
		{"https to a plain port", strings.Replace(live.URL, "http", "https", 1), KindTLS},
		{"bad URL", "https://exa mple.test", KindBlocked},
		{"echo of the request", raw("POST " + secretPath + " HTTP/1.1\r\n\r\n"), KindOther},
		{"echo in a header", raw("HTTP/1.1 200 OK\r\n " + secretPath + "\r\n\r\n"), KindOther},
		{"echo that looks like TLS", raw("HTTP/1.1 200 OK\r\n tls: " + secretPath + "\r\n\r\n"), KindOther},
		{"huge headers", raw("HTTP/1.1 200 OK\r\nX: " + strings.Repeat("x", 2*maxHeaderBytes) + "\r\n\r\n"), KindOther},
	}
	closed.Close()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) { wantFailure(t, n.client(Policy{}), event(Operator, c.url), c.kind) })
	}
	t.Run("line break in a header", func(t *testing.T) {
		r := event(Operator, live.URL)
		r.Header = http.Header{"X-Token": {"s3cret\r\nX-Injected: 1"}}
		wantFailure(t, n.client(Policy{}), r, KindOther)
	})
}

func TestASilentReceiverTimesOut(t *testing.T) {
	n := &network{TB: t}
	r := event(Operator, n.serveRaw(func(conn net.Conn, _ *http.Request) { _, _ = io.Copy(io.Discard, conn) }).URL)
	r.Timeout = 20 * time.Millisecond
	wantFailure(t, n.client(Policy{}), r, KindTimeout)
}

func TestGivingUpIsNotATimeout(t *testing.T) {
	n := &network{TB: t}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	server := n.serveRaw(func(conn net.Conn, _ *http.Request) { cancel(); _, _ = io.Copy(io.Discard, conn) })
	_, err := n.client(Policy{}).Post(ctx, event(Operator, server.URL))
	if failure, ok := errors.AsType[*Failure](err); !ok || failure.Kind != KindCanceled || !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func BenchmarkPost(b *testing.B) {
	n := &network{TB: b}
	r := Request{Trust: Operator, URL: n.serve(nil, accept).URL, Header: http.Header{"Webhook-Id": {"msg_1"}}, Body: make([]byte, 1<<10)}
	c := n.client(Policy{})
	b.ReportAllocs()
	for b.Loop() {
		if _, err := c.Post(b.Context(), r); err != nil {
			b.Fatal(err)
		}
	}
}
