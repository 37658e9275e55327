package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// gateway is a running process under measurement: Belay or the relay.
type gateway struct {
	address string
	dir     string // holds its log, and its configuration and data if it has any
	process *os.Process
	// terminate sends SIGTERM, and SIGKILL once patience runs out.
	terminate context.CancelFunc
	exited    chan struct{}
	exit      *os.ProcessState // set once exited is closed
}

// launcher returns the command line that starts g.
type launcher func(o options, s scenario, g *gateway, receiverURL string) ([]string, error)

func launchRelay(_ options, _ scenario, g *gateway, receiverURL string) ([]string, error) {
	self, err := os.Executable()
	return []string{self, relayCommand, g.address, receiverURL}, err
}

func launchBelay(o options, s scenario, g *gateway, receiverURL string) ([]string, error) {
	path := filepath.Join(g.dir, "belay.yaml")
	config := fmt.Sprintf("listen: %s\ndata_dir: %q\n%s", g.address, g.dataDir(), s.door.config(receiverURL))
	return []string{o.binary, "serve", "--config", path}, os.WriteFile(path, []byte(config), 0o600)
}

func newGateway(ctx context.Context, parent string) (*gateway, error) {
	free, err := listen(ctx)
	if err != nil {
		return nil, err
	}
	defer free.Close()
	dir, err := os.MkdirTemp(parent, "run-")
	if err != nil {
		return nil, err
	}
	dir, err = filepath.Abs(dir)
	return &gateway{address: free.Addr().String(), dir: dir, exited: make(chan struct{})}, err
}

func listen(ctx context.Context) (net.Listener, error) {
	return new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
}

func (g *gateway) dataDir() string { return filepath.Join(g.dir, "data") }
func (g *gateway) logPath() string { return filepath.Join(g.dir, "log") }

func (g *gateway) start(ctx context.Context, args, env []string, patience time.Duration) error {
	log, err := os.Create(g.logPath())
	if err != nil {
		return err
	}
	defer log.Close()
	ctx, g.terminate = context.WithCancel(ctx)
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = patience
	// Inherited settings would change what is measured, or name a real database.
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(setting string) bool {
		name, _, _ := strings.Cut(setting, "=")
		return strings.HasPrefix(name, "BELAY_") || name == "GOGC" || name == "GOMEMLIMIT"
	}), "BELAY_ADMIN_TOKEN="+adminToken)
	cmd.Env = append(cmd.Env, env...)
	if err := cmd.Start(); err != nil {
		g.terminate()
		return err
	}
	g.process = cmd.Process
	go func() {
		_ = cmd.Wait()
		g.exit = cmd.ProcessState
		close(g.exited)
	}()
	return nil
}

func (g *gateway) awaitReady(ctx context.Context, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		conn, err := connect(ctx, g.address, patience)
		if err == nil {
			err = conn.call([]byte("GET /readyz HTTP/1.1\r\nHost: " + g.address + "\r\n\r\n"))
			conn.close()
		}
		if err == nil {
			return nil
		}
		select {
		case <-g.exited:
			return errors.New("it exited before it was ready")
		case <-ctx.Done():
			return fmt.Errorf("/readyz never answered 200: %w", err)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func (g *gateway) stop() error {
	g.terminate()
	<-g.exited
	if !g.exit.Success() {
		return fmt.Errorf("it ended with %s", g.exit)
	}
	return nil
}

// explain adds the end of the gateway's log to err.
func (g *gateway) explain(err error) error {
	log, _ := os.ReadFile(g.logPath())
	if len(log) == 0 {
		return err
	}
	return fmt.Errorf("%w\nits log ends:\n%s", err, log[max(0, len(log)-4096):])
}
