//go:build !unix

package datadir

// giveToOwner does nothing where a file takes its rights from its directory.
func (Dir) giveToOwner(string) {}
