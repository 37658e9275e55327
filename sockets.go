package belay

// Delivery keeps to half of the process's file descriptors. The rest are left to
// ingress and the store.

// attemptSockets returns how many attempts may be under way at once.
func attemptSockets() int { return min(openFileLimit()/3, 4096) }

// idleSockets returns how many connections may be kept open between attempts.
func idleSockets() int { return min(openFileLimit()/6, 2048) }
