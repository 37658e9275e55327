package egress

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	defaultTimeout = 30 * time.Second
	keptBodyBytes  = 1 << 10
	// Past this much body, a new connection is cheaper than reading on.
	drainedBodyBytes = 64 << 10
	maxHeaderBytes   = 64 << 10
)

// Request is one POST. Post changes neither Header nor Body, but may still be
// reading Body and Header's values after it returns, so do not reuse their memory.
type Request struct {
	Trust  Trust
	URL    string
	Header http.Header
	Body   []byte
	// Timeout covers the whole exchange, from DNS to the response's body.
	// Zero means 30 seconds.
	Timeout time.Duration
	TLS     TLS
}

// Response is the receiver's answer, whatever its status.
type Response struct {
	Status int
	// Body is the first 1 KiB, or as much of it as arrived in time.
	Body []byte
	// RetryAfter is the Retry-After header, unparsed.
	RetryAfter string
}

// Client posts under a Policy. It is safe for concurrent use.
type Client struct {
	policy Policy
	dialer net.Dialer

	maxOpen int64 // zero is no limit
	open    atomic.Int64

	mu    sync.Mutex
	pools map[poolKey]*pool
	uses  uint64 // a clock for finding the least recently used pool
}

// Option adjusts a Client.
type Option func(*Client)

// WithResolver looks names up with r in place of the system's resolver.
func WithResolver(r *net.Resolver) Option {
	return func(c *Client) { c.dialer.Resolver = r }
}

// WithSocketLimit has the client close its idle connections whenever n are open.
// Bounding those in use is up to the caller.
func WithSocketLimit(n int) Option {
	return func(c *Client) { c.maxOpen = int64(n) }
}

// NewClient returns a Client that enforces p.
func NewClient(p Policy, opts ...Option) *Client {
	c := &Client{policy: p, dialer: net.Dialer{Timeout: connectTimeout}, pools: map[poolKey]*pool{}}
	for _, opt := range opts {
		opt(c)
	}
	return c
}

// Close closes idle connections, and those in use as their requests end.
func (c *Client) Close() {
	c.mu.Lock()
	pools := c.pools
	c.pools = map[poolKey]*pool{}
	c.mu.Unlock()
	for _, p := range pools {
		p.close()
	}
}

// Post sends r and follows no redirect. Any status is a Response, whatever
// becomes of the body after it; every error is a *Failure.
//
// If a kept-alive connection ends without an answer, the request is sent once
// more on a new connection, so the receiver may see it twice.
func (c *Client) Post(ctx context.Context, r Request) (Response, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(r.Timeout, defaultTimeout))
	defer cancel()
	resp, err := c.exchange(ctx, &r)
	if err != nil {
		return Response{}, classify(ctx, err)
	}
	defer resp.Body.Close()
	return Response{Status: resp.StatusCode, Body: readStart(resp), RetryAfter: resp.Header.Get("Retry-After")}, nil
}

func (c *Client) exchange(ctx context.Context, r *Request) (*http.Response, error) {
	t, err := parseTarget(r.URL)
	if err != nil {
		return nil, err
	}
	if err := c.policy.checkTarget(r.Trust, t); err != nil {
		return nil, err
	}
	p, err := c.pool(r.Trust, t.plain, r.TLS)
	if err != nil {
		return nil, &Failure{KindTLS, err}
	}
	if c.proxies(r.Trust) {
		return c.postThroughProxy(ctx, p, t, r)
	}
	return p.post(ctx, t, r)
}

// errStale is what net/http gets when it asks for the body again.
var errStale = errors.New("a kept-alive connection ended without an answer")

// post leaves it to net/http to notice that a kept-alive connection has died,
// but not to replay the request: it would try each idle connection in turn,
// and so repeat dozens of times a message that crashes its handler.
func (p *pool) post(ctx context.Context, t target, r *Request) (*http.Response, error) {
	// Without a body, net/http would replay without asking.
	if len(r.Body) > 0 {
		resp, err := p.kept.RoundTrip(newPost(ctx, t, r))
		if err == nil || !errors.Is(err, errStale) && !brokeWhileWriting(err) {
			return resp, err
		}
	}
	return p.fresh.RoundTrip(newPost(ctx, t, r))
}

// brokeWhileWriting is how a dead connection shows when the request takes more
// than one write, which net/http does not count as a reason to replay.
func brokeWhileWriting(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && (op.Op == "write" || op.Op == "readfrom")
}

func newPost(ctx context.Context, t target, r *Request) *http.Request {
	header := maps.Clone(r.Header)
	if header == nil {
		header = http.Header{}
	}
	// An entry without values marks the request as replayable, and is not sent.
	if _, ok := header["Idempotency-Key"]; !ok {
		header["Idempotency-Key"] = nil
	}
	req := http.Request{Method: http.MethodPost, URL: t.url, Header: header}
	if len(r.Body) > 0 {
		// net/http knows these two types, and sends headers and body in one write.
		req.Body = io.NopCloser(bytes.NewReader(r.Body))
		req.ContentLength = int64(len(r.Body))
		req.GetBody = func() (io.ReadCloser, error) { return nil, errStale }
	}
	return req.WithContext(ctx)
}

// readStart returns the start of the body, and reads on so that the connection
// can be used again. Errors are dropped: the status is the answer.
func readStart(resp *http.Response) []byte {
	// After a 101 the body is the bare connection, which no deadline governs.
	if resp.ContentLength == 0 || resp.StatusCode == http.StatusSwitchingProtocols {
		return nil
	}
	size := int64(keptBodyBytes)
	if resp.ContentLength > 0 {
		size = min(size, resp.ContentLength)
	}
	start := make([]byte, size)
	n, err := io.ReadFull(resp.Body, start)
	if err == nil && resp.ContentLength != size && resp.ContentLength <= drainedBodyBytes {
		_, _ = io.CopyN(io.Discard, resp.Body, drainedBodyBytes)
	}
	return start[:n]
}
