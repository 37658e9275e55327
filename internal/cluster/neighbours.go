package cluster

import (
	"context"
	"os"
	"strconv"
	"strings"
)

// namePrefix returns what precedes the process id in this node's name. Where the
// system has a processSpace, nodes share it only if they can see each other's processes.
func namePrefix() string {
	host, _ := os.Hostname() // it only has to be the same each time
	if space := processSpace(); space != "" {
		host += " (" + space + ")"
	}
	return host + ", process "
}

// evictDead ends the leases of nodes whose processes were beside this one and
// are gone, so that a restart after a crash need not wait for them to run out.
// A closed connection would prove nothing: its node may still be sending.
func (n *Node) evictDead(ctx context.Context) error {
	if processSpace() == "" {
		return nil
	}
	nodes, err := n.db.Nodes(ctx)
	if err != nil {
		return err
	}
	prefix := namePrefix()
	for _, node := range nodes {
		rest, beside := strings.CutPrefix(node.Name, prefix)
		if pid, err := strconv.Atoi(rest); beside && err == nil && gone(pid) {
			if err := n.db.Evict(ctx, node.Name); err != nil {
				return err
			}
		}
	}
	return nil
}
