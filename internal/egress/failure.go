package egress

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"syscall"
)

// The kinds of Failure.
const (
	KindDNS      = "dns"      // the name did not resolve
	KindRefused  = "refused"  // no connection could be made
	KindReset    = "reset"    // the connection ended before an answer
	KindTLS      = "tls"      // the handshake failed, or the TLS settings are unusable
	KindTimeout  = "timeout"  // no answer within the timeout
	KindBlocked  = "blocked"  // the policy forbids the URL or its address
	KindProxy    = "proxy"    // the proxy is out of reach or turned the request down
	KindCanceled = "canceled" // the caller gave up
	KindOther    = "other"
)

// Failure is an exchange that ended without a status from the receiver. Its
// text never holds the URL's path or query, where tokens may be.
type Failure struct {
	Kind string
	Err  error
}

func (f *Failure) Error() string { return f.Kind + ": " + f.Err.Error() }

func (f *Failure) Unwrap() error { return f.Err }

var errNoAnswer = errors.New("no answer within the endpoint's timeout")

var errNotHTTP = errors.New("the answer is not valid HTTP, or its headers are too large")

// classify names the error of an exchange that ran under ctx.
func classify(ctx context.Context, err error) *Failure {
	if failure, ok := errors.AsType[*Failure](err); ok {
		return failure
	}
	if verdict, ok := errors.AsType[refusal](err); ok {
		return &Failure{KindBlocked, verdict}
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return &Failure{KindCanceled, ctx.Err()}
	}
	if ctx.Err() != nil {
		return &Failure{KindTimeout, errNoAnswer}
	}
	op, _ := errors.AsType[*net.OpError](err)
	if op != nil && (op.Op == "proxyconnect" || op.Op == "socks connect") {
		return &Failure{KindProxy, err}
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		anonymous := *lookup
		anonymous.Server = "" // customers read this, and the resolver's address is internal
		return &Failure{KindDNS, &anonymous}
	}
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		return &Failure{KindTimeout, err}
	}
	// net/http and crypto/tls export no types for most of the rest. Only text
	// before the first quote is theirs: the receiver's bytes follow it, and
	// those may echo the request line.
	text, _, quotes := strings.Cut(err.Error(), `"`)
	switch {
	case op != nil && op.Op == "dial":
		return &Failure{KindRefused, err}
	case strings.Contains(text, "tls: "):
		return &Failure{KindTLS, err}
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET),
		op != nil, strings.Contains(text, "server closed idle connection"):
		return &Failure{KindReset, err}
	case strings.Contains(text, "transport connection broken"), quotes && !strings.Contains(text, "invalid header field"):
		return &Failure{KindOther, errNotHTTP}
	}
	return &Failure{KindOther, err}
}
