package belay

// deliverySockets returns how many attempts may be under way at once. Most of
// the process's descriptors are left to ingress, idle connections and the store.
func deliverySockets() int { return min(openFileLimit()/3, 4096) }
