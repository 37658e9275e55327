package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
)

// gateway is what is under measurement: Belay, the relay or another.
type gateway struct {
	address string
	pids    []int
	stop    func() error // may be called again
	// These are set if it is a child process.
	dir    string // holds its log and its configuration
	stdin  io.Writer
	stdout io.Writer // nil is the log
}

func (l *lab) startBelay(ctx context.Context, s *storage, config string) (*gateway, error) {
	env := slices.Concat(s.env(), l.env, []string{"BENCH_PROFILE=" + l.profile})
	return l.start(ctx, env, serves, func(g *gateway) ([]string, error) {
		path := filepath.Join(g.dir, "belay.yaml")
		return []string{l.binary, "serve", "--config", path}, os.WriteFile(path, []byte("listen: "+g.address+"\n"+config), 0o600)
	})
}

// startCommand runs one that goes on until it is stopped, and is ready once it says how.
func (l *lab) startCommand(ctx context.Context, line string, stdout io.Writer, env []string) (*gateway, error) {
	greeted := func(_ context.Context, g *gateway) bool { return bytes.Contains(g.log(), []byte("Ctrl-C")) }
	return l.start(ctx, env, greeted, func(g *gateway) ([]string, error) {
		g.stdout = stdout
		return append([]string{l.binary}, strings.Fields(line)...), nil
	})
}

// start runs the command line that launch returns, and waits until it is ready.
func (l *lab) start(ctx context.Context, env []string, ready func(context.Context, *gateway) bool, launch func(*gateway) ([]string, error)) (*gateway, error) {
	address, err := freeAddress(ctx)
	if err != nil {
		return nil, err
	}
	g := &gateway{address: address}
	if g.dir, err = os.MkdirTemp(l.dir, "process-"); err != nil {
		return nil, err
	}
	args, err := launch(g)
	if err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(g.dir, "log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()

	running, terminate := context.WithCancel(ctx)
	cmd := exec.CommandContext(running, args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.Env, cmd.WaitDelay = cmp.Or[io.Writer](g.stdout, log), log, environment(env), 2*l.patience
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	if g.stdin, err = cmd.StdinPipe(); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		terminate()
		return nil, err
	}
	alive, exited := context.WithCancelCause(context.WithoutCancel(ctx))
	go func() {
		_ = cmd.Wait()
		exited(errors.New("it exited"))
	}()
	g.pids = []int{cmd.Process.Pid}
	g.stop = sync.OnceValue(func() error {
		terminate()
		if <-alive.Done(); !cmd.ProcessState.Success() {
			return fmt.Errorf("it ended with %s", cmd.ProcessState)
		}
		return nil
	})
	if err := await(alive, l.patience, "it to be ready", func() bool { return ready(alive, g) }); err != nil {
		return nil, g.explain(errors.Join(err, g.stop()))
	}
	return g, nil
}

// serves asks as a load balancer does. With a token, the answer would wait for a count of the backlog.
func serves(ctx context.Context, g *gateway) bool {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+g.address+"/readyz", nil)
	if err == nil {
		_, err = fetch(client, req)
	}
	return err == nil
}

// clientEnv points a command at the gateway.
func (g *gateway) clientEnv() []string {
	return []string{"BELAY_URL=http://" + g.address, "BELAY_TOKEN=" + adminToken}
}

// environment leaves out inherited settings, which would change what is measured or name a real database.
func environment(settings []string) []string {
	inherited := slices.DeleteFunc(os.Environ(), func(setting string) bool {
		name, _, _ := strings.Cut(setting, "=")
		return strings.HasPrefix(name, "BELAY_") || strings.HasPrefix(name, "OTEL_") || name == "GOGC" || name == "GOMEMLIMIT"
	})
	return slices.Concat(inherited, []string{"BELAY_ADMIN_TOKEN=" + adminToken}, settings)
}

func listen(ctx context.Context, address string) (net.Listener, error) {
	return new(net.ListenConfig).Listen(ctx, "tcp", address)
}

// freeAddress is on a loopback host of its own where the system has many, so that nobody takes the port meanwhile.
func freeAddress(ctx context.Context) (string, error) {
	host := "127.0.0.1"
	if runtime.GOOS == "linux" {
		host = fmt.Sprintf("127.%d.%d.%d", 1+rand.N(250), rand.N(250), 1+rand.N(250))
	}
	free, err := listen(ctx, host+":0")
	if err != nil {
		return "", err
	}
	return free.Addr().String(), free.Close()
}

func await(ctx context.Context, patience time.Duration, what string, done func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for !done() {
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait for %s: %w", what, context.Cause(ctx))
		case <-time.After(5 * time.Millisecond):
		}
	}
	return nil
}

// profile starts a CPU profile at path, unless that is empty, and returns what ends it.
func (g *gateway) profile(ctx context.Context, path string, patience time.Duration) (end func() error) {
	if path == "" || g.stdin == nil {
		return func() error { return nil }
	}
	_ = os.Remove(path + ".allocs")
	fmt.Fprintln(g.stdin, path)
	return func() error {
		fmt.Fprintln(g.stdin)
		return await(ctx, patience, "the profile", func() bool {
			_, err := os.Stat(path + ".allocs")
			return err == nil
		})
	}
}

// explain adds the end of the gateway's log to err.
func (g *gateway) explain(err error) error {
	if err == nil || g.dir == "" {
		return err
	}
	log := g.log()
	if len(log) == 0 {
		return err
	}
	return fmt.Errorf("%w\nits log ends:\n%s", err, log[max(0, len(log)-2048):])
}

func (g *gateway) log() []byte {
	text, _ := os.ReadFile(filepath.Join(g.dir, "log"))
	return text
}

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: connections, DisableCompression: true}}

// api makes a call such as "GET /app", and decodes the answer unless that is nil.
func (g *gateway) api(ctx context.Context, call, body string, answer any) error {
	return g.do(ctx, strings.Replace(call, " ", " /api/v1", 1), body, answer)
}

func (g *gateway) do(ctx context.Context, call, body string, answer any) error {
	method, path, _ := strings.Cut(call, " ")
	req, err := http.NewRequestWithContext(ctx, method, "http://"+g.address+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	req.Header = http.Header{"Authorization": {"Bearer " + adminToken}, "Content-Type": {"application/json"}}
	text, err := fetch(client, req)
	if err != nil || answer == nil {
		return err
	}
	return json.Unmarshal(text, answer)
}

// fetch returns the body of the answer, and fails unless that is a 2xx.
func fetch(c *http.Client, req *http.Request) ([]byte, error) {
	resp, err := c.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s answered %s: %.300s", req.Method, req.URL.RequestURI(), resp.Status, text)
	}
	return text, err
}

// createApplication gives it one endpoint, whose uid is main.
func (g *gateway) createApplication(ctx context.Context, uid, url string) error {
	if err := g.api(ctx, "POST /app", fmt.Sprintf(`{"name":%q,"uid":%q}`, uid, uid), nil); err != nil {
		return err
	}
	return g.api(ctx, "POST /app/"+uid+"/endpoint", fmt.Sprintf(`{"uid":"main","url":%q}`, url), nil)
}
