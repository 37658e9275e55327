package e2e

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

var reloadVerdict = regexp.MustCompile(`(?m)^.*(reloaded the configuration|reload refused).*\n`)

// hangUp sends SIGHUP, and returns the line that says what came of it.
func (n *node) hangUp() string {
	n.t.Helper()
	before := len(n.output.all())
	n.signal(syscall.SIGHUP)
	out := n.output.await(n.t, "a reload", func(out []byte) bool { return reloadVerdict.Match(out[before:]) })
	return string(reloadVerdict.Find(out[before:]))
}

// reload is hangUp with a new belay.yaml, which looks as if it were written a while ago.
func (n *node) reload(config string) string {
	n.t.Helper()
	must(n.t, os.WriteFile(n.path("belay.yaml"), []byte(strings.ReplaceAll(config, "\t", "  ")), 0o600))
	must(n.t, os.Chtimes(n.path("belay.yaml"), time.Time{}, time.Now().Add(-time.Minute)))
	return n.hangUp()
}

func TestReloadsUnderLoadDropNoRequestAndOpenNoSource(t *testing.T) {
	onEachStore(t, func(t *testing.T, database string) {
		app := newReceiver(t, nil)
		// Each version moves two destinations at once, and changes a setting.
		version := func(v int) string {
			return fmt.Sprintf("max_body: %d\n", 1e6+v) + githubConfig(fmt.Sprint(app.url, "/", v)) +
				fmt.Sprintf("\t\t\tonly%d: {url: %q}\n", v, app.url+"/extra")
		}
		n := start(t, setup{database: database, config: version(0)})

		// Unlike a load, these senders forgive no failure, and keep their connections.
		ctx, stop := context.WithCancel(t.Context())
		var acknowledged journal[string]
		var senders sync.WaitGroup
		defer senders.Wait()
		defer stop()
		for sender := range 4 {
			senders.Go(func() {
				c := &http.Client{Timeout: patience, Transport: &http.Transport{}}
				defer c.CloseIdleConnections()
				for i := 0; ctx.Err() == nil; i++ {
					id := fmt.Sprint(sender, "-", i)
					e, want := push(id), http.StatusOK
					if sender == 0 {
						e, want = e.with("X-Hub-Signature-256", "sha256="+strings.Repeat("0", 64)), http.StatusUnauthorized
					}
					if a, err := callWith(t.Context(), c, http.MethodPost, n.url+"/in/github", e); err != nil || a.status != want {
						t.Errorf("event %s got %d and %v, want %d", id, a.status, err, want)
						return
					} else if want == http.StatusOK {
						acknowledged.add(id)
					}
				}
			})
		}
		good := version(0)
		for v, bad := range []struct{ config, why string }{
			{"", "declares no source"},
			{"max_body: 1\nsources:\n", "declares no source"},
			{good[:len(good)-10], "not valid YAML"},
			{strings.Replace(good, githubSecret, `""`, 1), "belay.yaml:6: secrets: is empty"},
			{strings.Replace(good, githubSecret, `"${UNSET}"`, 1), "UNSET is not set"},
			{"admin_listen: 127.0.0.1:0\n" + good, "admin_listen: cannot change without a restart"},
		} {
			more := len(acknowledged.all()) + 10
			contains(t, n.reload(version(v+1)), "reloaded the configuration")
			contains(t, n.reload(bad.config), "the old configuration stays in force", bad.why)
			acknowledged.await(t, "more events", func(ids []string) bool { return len(ids) >= more })
		}
		must(t, os.Remove(n.path("belay.yaml")))
		contains(t, n.hangUp(), "reload refused", "belay.yaml: cannot be read")
		stop()
		senders.Wait()

		n.accept("github", push("last"))
		app.await(t, "the last event at the last URL", func(got []request) bool {
			return slices.ContainsFunc(got, func(r request) bool { return r.id() == "last" && r.URL.Path == "/6" })
		})
		ids := append(acknowledged.all(), "last")
		app.waitFor(ids...)
		equal(t, "messages", n.count("messages"), len(ids))
		// One transaction swaps the extra destinations, so no message has both or neither.
		eventually(t, "two deliveries for each message", func() bool {
			return n.query("SELECT (SELECT count(*) FROM belay.pending) + (SELECT count(*) FROM belay.deliveries)")[0] == fmt.Sprint(2*len(ids))
		})
		contains(t, n.output.String(), "github/only5")
		contains(t, n.api("GET", "/metrics", "").body, "belay_config_last_reload_successful 0")
		n.stop()
	})
}

func TestAPauseAndARevocationOutlastAReload(t *testing.T) {
	onEachStore(t, func(t *testing.T, database string) {
		app := newReceiver(t, nil)
		config := strings.Replace(githubConfig(app.url), githubSecret, githubSecret+`, "${file:secret}"`, 1)
		n := newNode(t, setup{database: database, config: config})
		must(t, os.WriteFile(n.path("secret"), []byte("second\n"), 0o600))
		n.start()
		const source = "/api/v1/source/github"
		equal(t, "pause", n.api("POST", source+"/destination/app/pause", "").status, 200)
		leaked := regexp.MustCompile(`sec_\w+`).FindString(n.api("GET", source+"/secret", "").body)
		equal(t, "revoke", n.api("POST", source+"/secret/"+leaked+"/revoke", "{}").status/100, 2)

		must(t, os.WriteFile(n.path("secret"), []byte("third\r\n"), 0o600))
		contains(t, n.reload("sources: {}"), "reloaded")
		equal(t, "a retired source", n.send("github", signedWith("third", "a")).status, 503)
		contains(t, n.reload(strings.Replace(config, "{url", "{timeout: 9s, url", 1)), "reloaded")
		equal(t, "the revoked secret", n.send("github", push("b")).status, 401)
		equal(t, "the file's old secret", n.send("github", signedWith("second", "c")).status, 401)
		n.accept("github", signedWith("third", "d"))
		contains(t, n.api("GET", source+"/destination/app", "").body, `"paused":true`)
		equal(t, "requests", len(app.all()), 0)
	})
}

func TestSIGHUPWithoutAFileOrDuringTheStartKillsNothing(t *testing.T) {
	t.Parallel()
	// The start waits at a pipe that stands for a file that it names.
	n := newNode(t, setup{config: `portal: {name: "${file:pipe}"}`, under: []string{"sh", "-ec", `mkfifo pipe; exec "$0" "$@"`}})
	n.launch()
	eventually(t, "the pipe", func() bool { _, err := os.Stat(n.path("pipe")); return err == nil })
	pipe, err := os.OpenFile(n.path("pipe"), os.O_WRONLY, 0)
	must(t, err)
	n.signal(syscall.SIGHUP)
	must(t, os.WriteFile(n.path("belay.yaml"), []byte("log_format: json"), 0o600))
	fmt.Fprint(pipe, "Northwind")
	must(t, pipe.Close())
	n.awaitOutput(`"msg":"reloaded the configuration"`)
	n.stop()

	n = start(t, setup{args: []string{"--provider", "none", "--forward", "none"}})
	contains(t, n.hangUp(), "reloaded", "file=none")
	n.accept("none", push("1"))
	lacks(t, "the log at info", n.output.String(), "DEBUG")
	contains(t, n.reload("log_level: debug"), "file=belay.yaml")
	n.accept("none", push("2"))
	n.output.await(t, "a line at debug", func(out []byte) bool { return bytes.Contains(out, []byte("DEBUG")) })
}
