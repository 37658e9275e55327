package belay

// Delivery keeps to half of the process's file descriptors. The rest are left to
// ingress and the store.

// attemptSockets returns how many attempts may be under way at once.
func attemptSockets() int { return min(openFileLimit()/3, 4096) }

// egressSockets returns how many connections may be open, idle ones included.
func egressSockets() int { return openFileLimit() / 2 }
