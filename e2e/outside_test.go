package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	_ "github.com/belay/belay/inbox" // so that a change to it voids cached results
)

// The module starts from our requirements, so that it needs only the module
// cache, and shares what has been compiled.
func TestAModuleOutsideTheCheckoutUsesThePublicPackages(t *testing.T) {
	t.Parallel()
	const ours = "github.com/belay/belay"
	checkout, err := filepath.Abs("..")
	must(t, err)
	n := newNode(t, setup{})
	for _, file := range []string{"../go.mod", "../go.sum", "testdata/outside/main.go"} {
		text, err := os.ReadFile(file)
		must(t, err)
		header := fmt.Sprintf("module example.com/outside\nrequire %s v0.0.0\nreplace %[1]s => %q", ours, checkout)
		must(t, os.WriteFile(n.path(filepath.Base(file)), []byte(strings.Replace(string(text), "module "+ours, header, 1)), 0o600))
	}
	build := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", "outside")
	build.Dir, build.Env = n.dir, append(os.Environ(), "GOPROXY=off", "GOWORK=off")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	contains(t, n.runClient(n.dir, nil, n.path("outside")), "answers: 200 200 200\n", `effects: "published","received"`+"\n")
}
