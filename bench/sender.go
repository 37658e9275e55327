package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
)

const connections = 64

// connection writes requests straight to a socket, since an http.Client would
// take CPU from the gateway that shares the machine.
type connection struct {
	socket   net.Conn
	answers  *bufio.Reader
	patience time.Duration
}

func connect(ctx context.Context, address string, patience time.Duration) (*connection, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	return &connection{socket, bufio.NewReader(socket), patience}, nil
}

func (c *connection) close() { _ = c.socket.Close() }

// call sends a request, and fails unless the answer is a 2xx.
func (c *connection) call(request []byte) error {
	_ = c.socket.SetDeadline(time.Now().Add(c.patience))
	if _, err := c.socket.Write(request); err != nil {
		return err
	}
	resp, err := http.ReadResponse(c.answers, nil)
	if err != nil {
		return err
	}
	if resp.StatusCode/100 != 2 {
		start, _ := io.ReadAll(io.LimitReader(resp.Body, 512))
		return fmt.Errorf("the answer was %s: %s", resp.Status, start)
	}
	return resp.Body.Close() // which reads it to its end
}

// send returns once every event in the ledger has been acknowledged.
func send(ctx context.Context, o options, s scenario, address string, l *ledger) error {
	group, ctx := errgroup.WithContext(ctx)
	conns := make([]*connection, connections)
	for i := range conns {
		var err error
		if conns[i], err = connect(ctx, address, o.patience); err != nil {
			return err
		}
		defer conns[i].close()
	}
	due := make(chan int, len(l.entries))
	for _, conn := range conns {
		group.Go(func() error {
			encode := s.door.encoder(o, address)
			var event, request []byte
			for seq := range due {
				event = appendEvent(event[:0], seq, o.size)
				request = encode(request[:0], event)
				l.sent(seq, event)
				if err := conn.call(request); err != nil {
					return fmt.Errorf("event %d was not acknowledged: %w", seq, err)
				}
			}
			return nil
		})
	}
	// At a fixed rate, an event's clock starts when it is due, so that time
	// spent waiting for a free connection counts against the gateway.
	start := time.Now()
	for seq := 0; seq < len(l.entries) && ctx.Err() == nil; seq++ {
		if s.rate > 0 {
			time.Sleep(time.Until(start.Add(time.Duration(seq) * time.Second / time.Duration(s.rate))))
			l.startClock(seq)
		}
		due <- seq
	}
	close(due)
	return group.Wait()
}
