package e2e

import (
	"fmt"
	"io"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// newTerminal returns the two ends of a pseudo-terminal, which leaves line ends as they are.
func newTerminal(t testing.TB) (screen, terminal *os.File) {
	t.Helper()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	t.Cleanup(func() { _ = screen.Close() })
	must(t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	must(t, err)
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	modes, err := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS)
	must(t, err)
	modes.Oflag &^= unix.OPOST
	must(t, unix.IoctlSetTermios(int(terminal.Fd()), unix.TCSETS, modes))
	return screen, terminal
}

// startOnTerminal is start with a terminal as standard output, until a restart.
func startOnTerminal(t *testing.T, s setup) *node {
	t.Helper()
	screen, terminal := newTerminal(t)
	defer terminal.Close()
	n := newNode(t, s)
	n.under = []string{"sh", "-c", `exec "$@" >"$0"`, terminal.Name()}
	n.launch()
	n.under = nil
	go func(out output) { _, _ = io.Copy(out, screen) }(n.output) // which ends in EIO
	n.awaitOutput("Next:")
	n.url = listening.FindStringSubmatch(n.output.String())[1]
	return n
}
