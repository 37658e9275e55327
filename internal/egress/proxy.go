package egress

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"
)

func (c *Client) proxies(trust Trust) bool {
	return c.policy.Proxy != nil && trust != Operator
}

// routeThroughProxy makes t connect to the proxy alone. The operator chose
// its address, so the policy does not apply to it.
func (c *Client) routeThroughProxy(t *http.Transport) {
	proxy := *c.policy.Proxy
	t.DialContext = c.dialer.DialContext
	if proxy.Scheme == "https" {
		// Left to net/http, this hop would use the endpoint's CA and certificate.
		proxy.Scheme, proxy.Host = "http", net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), "443"))
		t.DialContext = (&tls.Dialer{NetDialer: &c.dialer}).DialContext
	}
	t.Proxy = http.ProxyURL(&proxy)
	t.OnProxyConnectResponse = func(_ context.Context, _ *url.URL, _ *http.Request, resp *http.Response) error {
		if resp.StatusCode != http.StatusOK {
			return proxyRefusal(resp.StatusCode)
		}
		return nil
	}
}

// postThroughProxy requires every address of the name to pass, since the proxy
// may pick any of them.
func (c *Client) postThroughProxy(ctx context.Context, p *pool, t target, r *Request) (*http.Response, error) {
	if !t.addr.IsValid() {
		addrs, err := c.dialer.Resolver.LookupNetIP(ctx, "ip", lookupName(t.url.Hostname()))
		if err != nil {
			return nil, err
		}
		for _, addr := range addrs {
			if err := c.policy.verdict(r.Trust, t.plain, addr); err != nil {
				return nil, err
			}
		}
	}
	resp, err := p.post(ctx, t, r)
	// Plain HTTP has no CONNECT, so a refusal comes in place of the answer.
	if err == nil && t.plain && resp.StatusCode == http.StatusProxyAuthRequired {
		_ = resp.Body.Close()
		return nil, proxyRefusal(resp.StatusCode)
	}
	return resp, err
}

func proxyRefusal(status int) error {
	return &Failure{KindProxy, fmt.Errorf("egress.proxy did not pass the request on (status %d): its log says why", status)}
}
