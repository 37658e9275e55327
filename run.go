package belay

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"
)

// A stop takes at most the sum of these, which is under the 30 s that process
// managers commonly allow.
const (
	requestDrain = 10 * time.Second
	attemptDrain = 15 * time.Second
)

// Run delivers messages and does the background work until ctx ends, and then
// waits for attempts that are under way.
func (g *Gateway) Run(ctx context.Context) (err error) {
	if g.node != nil {
		g.node.Run(ctx, g.dispatcher, g.runJobs, attemptDrain)
		return nil
	}
	if err = g.dispatcher.OwnAll(context.WithoutCancel(ctx)); err == nil {
		g.runJobs(ctx)
		<-ctx.Done()
	}
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), attemptDrain)
	defer cancel()
	g.dispatcher.Stop(drain)
	return err
}

// Serve is Run with the Handler served on listener, over TLS if that is
// configured. When ctx ends it first finishes the requests that are under way.
func (g *Gateway) Serve(ctx context.Context, listener net.Listener) error {
	if g.tls != nil {
		listener = tls.NewListener(listener, g.tls)
	}
	server := &http.Server{
		Handler:           g.Handler(),
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       60 * time.Second,
		WriteTimeout:      120 * time.Second,
		IdleTimeout:       120 * time.Second, // longer than load balancers', so that they close first
		MaxHeaderBytes:    32 << 10,
		ErrorLog:          slog.NewLogLogger(g.log.Handler(), slog.LevelWarn),
	}
	server.RegisterOnShutdown(g.dispatcher.EndPulls)
	running, stopRunning := context.WithCancel(context.WithoutCancel(ctx))
	defer stopRunning()
	ended := make(chan error, 2)
	go func() { ended <- g.Run(running) }()
	go func() {
		if err := server.Serve(listener); errors.Is(err, http.ErrServerClosed) {
			ended <- nil
		} else {
			ended <- err
		}
	}()

	var err error
	left := cap(ended)
	select {
	case <-ctx.Done():
	case err = <-ended:
		left--
	}
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestDrain)
	defer cancel()
	if server.Shutdown(drain) != nil {
		err = errors.Join(err, server.Close())
	}
	stopRunning()
	for range left {
		err = errors.Join(err, <-ended)
	}
	return err
}
