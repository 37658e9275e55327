package egress

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"syscall"
	"time"
)

const (
	// net/http lets a dial and a handshake outlive the request that began
	// them, so they need a limit of their own.
	connectTimeout = 30 * time.Second
	idleTimeout    = 50 * time.Second

	maxPools       = 128
	maxIdleShared  = 1024 // in a pool with the default TLS settings
	maxIdlePrivate = 64   // in a pool with an endpoint's own
	maxIdlePerHost = 512
)

// poolKey holds all that a connection was judged on or authenticated with, so
// that no request rides on a connection that it could not have opened.
type poolKey struct {
	trust Trust
	plain bool
	tls   TLS
}

type pool struct {
	kept     *http.Transport // keeps connections alive
	fresh    *http.Transport // opens one for each request
	lastUsed uint64          // guarded by Client.mu
}

func (p *pool) close() { p.kept.CloseIdleConnections() }

// pool returns the pool for such requests, making it if need be.
func (c *Client) pool(trust Trust, plain bool, settings TLS) (*pool, error) {
	key := poolKey{trust: trust, plain: plain}
	if !plain {
		key.tls = settings
	}
	if p, _ := c.usePool(key, nil); p != nil {
		return p, nil
	}
	// Parsing keys and closing connections are slow, so neither holds the lock.
	config, err := key.tls.config()
	if err != nil {
		return nil, err
	}
	p, evicted := c.usePool(key, c.newPool(key, config))
	if evicted != nil {
		go evicted.close()
	}
	return p, nil
}

// usePool marks key's pool as used and returns it. If there is none, spare
// becomes it, at the cost of the least recently used pool when there are too many.
func (c *Client) usePool(key poolKey, spare *pool) (p, evicted *pool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p = c.pools[key]; p == nil {
		if spare == nil {
			return nil, nil
		}
		if len(c.pools) >= maxPools {
			var oldest poolKey
			for k, candidate := range c.pools {
				if evicted == nil || candidate.lastUsed < evicted.lastUsed {
					oldest, evicted = k, candidate
				}
			}
			delete(c.pools, oldest)
		}
		p, c.pools[key] = spare, spare
	}
	c.uses++
	p.lastUsed = c.uses
	return p, evicted
}

func (c *Client) newPool(key poolKey, config *tls.Config) *pool {
	kept := &http.Transport{
		DialContext:            c.guardedDial(key),
		TLSClientConfig:        config,
		TLSHandshakeTimeout:    connectTimeout,
		DisableCompression:     true,
		MaxResponseHeaderBytes: maxHeaderBytes,
		MaxIdleConns:           maxIdleShared,
		MaxIdleConnsPerHost:    maxIdlePerHost,
		IdleConnTimeout:        idleTimeout,
	}
	if key.tls != (TLS{}) {
		kept.MaxIdleConns = maxIdlePrivate
	}
	if c.proxies(key.trust) {
		c.routeThroughProxy(kept)
	}
	kept.DialContext = c.counted(kept.DialContext)
	fresh := kept.Clone()
	fresh.DisableKeepAlives = true
	return &pool{kept: kept, fresh: fresh}
}

// guardedDial judges each address between the socket's creation and its
// connect, which leaves no later look-up to give another answer.
func (c *Client) guardedDial(key poolKey) func(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := c.dialer
	dialer.Control = func(network, address string, conn syscall.RawConn) error {
		to, err := netip.ParseAddrPort(address)
		if err != nil {
			return fmt.Errorf("check the address: %w", err)
		}
		if err := c.policy.verdict(key.trust, key.plain, to.Addr()); err != nil {
			return err
		}
		if c.dialer.Control != nil {
			return c.dialer.Control(network, address, conn)
		}
		return nil
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if host, port, err := net.SplitHostPort(address); err == nil {
			address = net.JoinHostPort(lookupName(host), port)
		}
		return dialer.DialContext(ctx, network, address)
	}
}

// lookupName keeps names under localhost away from DNS, which may not know them.
func lookupName(host string) string {
	if isLocalhost(host) {
		return "localhost"
	}
	return host
}
