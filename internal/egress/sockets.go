package egress

import (
	"context"
	"maps"
	"net"
	"slices"
	"sync"
)

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// counted keeps count of the connections that dial opens, and makes room for
// one more when they are at the limit.
func (c *Client) counted(dial dialFunc) dialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if c.open.Add(1) > c.maxOpen && c.maxOpen > 0 {
			c.mu.Lock()
			pools := slices.Collect(maps.Values(c.pools))
			c.mu.Unlock()
			for _, p := range pools {
				p.close()
			}
		}
		conn, err := dial(ctx, network, address)
		if err != nil {
			c.open.Add(-1)
			return nil, err
		}
		return &countedConn{Conn: conn, uncount: sync.OnceFunc(func() { c.open.Add(-1) })}, nil
	}
}

type countedConn struct {
	net.Conn
	uncount func()
}

func (c *countedConn) Close() error {
	c.uncount()
	return c.Conn.Close()
}
