package e2e

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"testing"
)

// installSDKs runs npm ci unless this very lock file has been installed.
var installSDKs = sync.OnceValue(func() error {
	const installed = "sdk/node_modules/.installed-lock"
	lock, err := os.ReadFile("sdk/package-lock.json")
	if old, _ := os.ReadFile(installed); err != nil || bytes.Equal(old, lock) {
		return err
	}
	npm := exec.Command("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund")
	npm.Dir = "sdk"
	if out, err := npm.CombinedOutput(); err != nil {
		return fmt.Errorf("npm ci in e2e/sdk: %w\n%s", err, out)
	}
	return os.WriteFile(installed, lock, 0o600)
})

// needSDKs returns the path of the JavaScript suite, ready to run.
func needSDKs(t *testing.T) string {
	t.Helper()
	for _, tool := range []string{"node", "npm"} {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skipf("%s is missing: install Node.js 20 or later, as with 'apt-get install nodejs npm'", tool)
		}
	}
	must(t, installSDKs())
	scripts, err := filepath.Glob("sdk/*.js")
	must(t, err)
	for _, script := range scripts {
		_, err := os.Stat(script) // so that a change to it voids cached results
		must(t, err)
	}
	dir, err := filepath.Abs("sdk")
	must(t, err)
	return dir
}

// runClient runs a program in dir, and returns what it printed. It is given the
// node's address and the admin token, and no proxy.
func (n *node) runClient(dir string, env []string, program string, args ...string) string {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(n.t.Context(), 3*patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.SysProcAttr = dir, childAttributes()
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "BELAY_URL=" + n.url, "BELAY_TOKEN=" + adminToken}, env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		n.t.Fatalf("%s: %v\n%s", program, err, out)
	}
	return string(out)
}

// Responses are checked against our own OpenAPI document or, if SVIX_OPENAPI is
// the absolute path of Svix's, against that.
func TestTheSvixSDKsDriveEveryOperation(t *testing.T) {
	t.Parallel()
	suite := needSDKs(t)
	for i, version := range []string{"1.99.1", "2.8.0"} {
		t.Run(version, func(t *testing.T) {
			onEachStore(t, func(t *testing.T, database string) {
				// Over the two stores, each version meets both settings.
				svixHeaders := strconv.FormatBool((i == 0) == (database == ""))
				n := start(t, setup{database: database, config: githubConfig(newReceiver(t, nil).url), env: map[string]string{
					"BELAY_EGRESS_ALLOW": "127.0.0.1", "BELAY_MAX_BODY": "100KB", "BELAY_SVIX_HEADERS": svixHeaders,
				}})
				env := []string{"SDK_VERSION=" + version, "BELAY_SVIX_HEADERS=" + svixHeaders, "SVIX_OPENAPI=" + os.Getenv("SVIX_OPENAPI")}
				out := n.runClient(suite, env, "node", "--test-reporter=spec", "suite.js")
				contains(t, out, "responses to 40 operations")
				t.Log(regexp.MustCompile(`checked \d+ .*|pass \d+`).FindAllString(out, -1))
				lacks(t, "the log", n.output.String(), "API call failed", "panic")
			})
		})
	}
}
