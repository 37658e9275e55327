package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// onTerminal runs a command against the node with a new pseudo-terminal as its output, and returns what that was sent.
func (n *node) onTerminal(args ...string) string {
	t := n.t
	t.Helper()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	defer screen.Close()
	must(t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	must(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)

	path, err := plainBinary()
	must(t, err)
	cmd := exec.CommandContext(t.Context(), path, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = t.TempDir(), n.remote().env, terminal, terminal
	must(t, cmd.Start())
	must(t, terminal.Close())
	text, _ := io.ReadAll(screen) // which ends in EIO
	must(t, cmd.Wait())
	return strings.ReplaceAll(string(text), "\r\n", "\n")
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
