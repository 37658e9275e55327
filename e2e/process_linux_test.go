package e2e

import (
	"fmt"
	"math/rand/v2"
	"syscall"
)

// childAttributes make a child die with the tests, however they end.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

// loopback returns an address for one listener alone, so that nobody takes its
// port while it is down.
func loopback() string {
	return fmt.Sprintf("127.%d.%d.%d", 1+rand.N(250), rand.N(250), 1+rand.N(250))
}
