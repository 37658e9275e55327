package e2e

import (
	"io"
	"os/exec"
	"testing"
)

// onTerminal runs a command against the node with a new pseudo-terminal as its output, and returns what that was sent.
func (n *node) onTerminal(args ...string) string {
	t := n.t
	t.Helper()
	screen, terminal := newTerminal(t)
	path, err := plainBinary()
	must(t, err)
	cmd := exec.CommandContext(t.Context(), path, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = t.TempDir(), n.remote().env, terminal, terminal
	must(t, cmd.Start())
	must(t, terminal.Close())
	text, _ := io.ReadAll(screen) // which ends in EIO
	must(t, cmd.Wait())
	return string(text)
}

func TestOnATerminalABodyIsEscapedAndAReplayHasABar(t *testing.T) {
	t.Parallel()
	n := start(t, setup{config: githubConfig(newReceiver(t, nil).url)})
	n.accept("github", githubEvent("one", "push", "line\n"+hostile+"\xff"))
	shown := n.onTerminal("messages", "show", "one", "--body")
	harmless(t, shown)
	contains(t, shown, "line\n"+`\x1b[2J`, `\xff`)
	n.drain()
	contains(t, n.onTerminal("replay", "--source", "github", "--all", "--since", "1h"), "Replaying", "%", "app: 1 replayed")
}
