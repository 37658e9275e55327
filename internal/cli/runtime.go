package cli

import (
	"os"
	"runtime"
)

// heapFloor is what the collector takes to be in use besides the real heap. That
// is a few megabytes under load, which would have it run hundreds of times a second.
const heapFloor = 12 << 20

// tuneRuntime adjusts the Go runtime to a server, until the result is called.
// A library must not, so this is not in the root package.
func tuneRuntime() (undo func()) {
	var floor []byte
	if os.Getenv("GOGC") == "" {
		floor = make([]byte, heapFloor) // never touched, so it takes no memory
	}
	return func() { runtime.KeepAlive(floor) }
}
