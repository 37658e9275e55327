package e2e

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

func TestTheQuickStartWorks(t *testing.T) {
	t.Parallel()
	for _, tool := range []string{"curl", "openssl"} {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skipf("%s is missing: install it, as with 'apt-get install %[1]s'", tool)
		}
	}
	readme, err := os.ReadFile("../README.md")
	must(t, err)
	_, section, _ := strings.Cut(string(readme), "\n## Quick start\n")
	section, _, _ = strings.Cut(section, "\n## ")
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1)
	if len(blocks) != 2 {
		t.Fatalf("the quick start has %d blocks of commands, and this test runs two", len(blocks))
	}
	// Only the addresses and the build differ from what a reader types.
	replace := func(commands, theirs, ours string) string {
		if strings.Count(commands, theirs) != 1 {
			t.Fatalf("%q is not in these commands once:\n%s", theirs, commands)
		}
		return strings.Replace(commands, theirs, ours, 1)
	}

	app := newReceiver(t, nil)
	serve := replace(replace(blocks[0][1], "go run ./cmd/belay", `exec "$0"`), "http://localhost:3000", app.url)
	n := start(t, setup{under: []string{"sh", "-ec", serve}})
	for range 2 {
		send := exec.Command("sh", "-ec", replace(blocks[1][1], "http://127.0.0.1:8080", n.url))
		send.Env = []string{"PATH=" + os.Getenv("PATH")}
		out, err := send.CombinedOutput()
		contains(t, string(out), "200 OK")
		must(t, err)
	}
	n.drain()
	equal(t, "requests", len(app.all()), 1)
	equal(t, "body", app.wait(1)[0].body, `{"ref":"refs/heads/main"}`)
}
