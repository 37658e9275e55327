//go:build !linux

package e2e

import "testing"

func startOnTerminal(t *testing.T, _ setup) *node {
	t.Skip("the tests make a pseudo-terminal only on Linux")
	return nil
}
