package e2e

import (
	"fmt"
	"net"
	"net/http"
	"syscall"
	"testing"
)

// The timeout and the retry are far longer than the test will wait.
func TestAnAttemptCutOffByAKillIsMadeAgainAtTheStart(t *testing.T) {
	onEachStore(t, func(t *testing.T, database string) {
		app := newReceiver(t, hang)
		n := start(t, setup{database: database, config: githubConfig(app.url, "timeout: 15m", "retry: [1h]")})
		n.accept("github", push("1"))
		app.wait(1)
		n.kill()
		n.start()
		equal(t, "attempt", app.wait(2)[1].Header.Get("Belay-Attempt"), "1")
	})
}

func TestAFrozenProcessCarriesOn(t *testing.T) {
	onEachStore(t, func(t *testing.T, database string) {
		app := newReceiver(t, nil)
		n := start(t, setup{database: database, config: githubConfig(app.url)})
		e := push("1")
		n.signal(syscall.SIGSTOP)
		r := n.open("github", e.with("Content-Length", fmt.Sprint(len(e.body))).header)
		r.write(e.body)
		n.signal(syscall.SIGCONT)
		equal(t, "status", r.status(), http.StatusOK)
		app.waitFor("1")
	})
}

func TestSIGTERMFinishesRequestsAndAttemptsUnderWay(t *testing.T) {
	onEachStore(t, func(t *testing.T, database string) {
		release := make(chan struct{})
		app := newReceiver(t, func(_ http.ResponseWriter, r request) {
			select {
			case <-release:
			case <-r.Context().Done():
			}
		})
		n := start(t, setup{database: database, config: githubConfig(app.url)})
		n.accept("github", push("being sent"))
		app.wait(1)
		e := push("being received")
		upload := n.open("github", e.with("Content-Length", fmt.Sprint(len(e.body))).with("Expect", "100-continue").header)
		equal(t, "status", upload.status(), http.StatusContinue)

		n.signal(syscall.SIGTERM)
		eventually(t, "the port to close", func() bool {
			conn, err := net.Dial("tcp", n.address())
			return err != nil || conn.Close() != nil
		})
		upload.write(e.body)
		equal(t, "status", upload.status(), http.StatusOK)
		close(release)
		equal(t, "exit code", n.wait(), 0)

		n.start()
		n.drain()
		app.waitFor("being sent", "being received")
		equal(t, "requests", len(app.all()), 2)
	})
}

func TestSIGTERMUnderLoadLosesAndRepeatsNothing(t *testing.T) {
	onEachStore(t, func(t *testing.T, database string) {
		app := newReceiver(t, nil)
		n := start(t, setup{database: database, config: githubConfig(app.url)})
		l := startLoad(t, 8, 50_000, n.url+"/in/github")
		l.waitMore(200)
		n.stop()
		acknowledged := l.stop()
		n.start()
		n.drain()
		app.waitFor(acknowledged...)
		equal(t, "requests", len(app.all()), n.count("messages"))
	})
}

func TestAnAttemptThatOutlastsTheDrainIsNotCounted(t *testing.T) {
	t.Parallel()
	app := newReceiver(t, hang)
	n := start(t, setup{config: githubConfig(app.url, "timeout: 15m", "retry: []")})
	n.accept("github", push("1"))
	app.wait(1)
	n.restart()
	equal(t, "attempt", app.wait(2)[1].Header.Get("Belay-Attempt"), "1")
}
