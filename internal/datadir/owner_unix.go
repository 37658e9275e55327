//go:build unix

package datadir

import (
	"os"
	"syscall"
)

// giveToOwner keeps a command that root runs from leaving a file that the server,
// which runs as the directory's owner, cannot open.
func (d Dir) giveToOwner(path string) {
	if info, err := os.Stat(string(d)); err == nil && os.Geteuid() == 0 {
		owner := info.Sys().(*syscall.Stat_t)
		_ = os.Lchown(path, int(owner.Uid), int(owner.Gid)) // some filesystems have no owners
	}
}
