//go:build linux || darwin || freebsd

package sqlite

import "golang.org/x/sys/unix"

// measureFilesystem leaves out of free the blocks that only root may use.
func measureFilesystem(dir string) (size, free int64, err error) {
	var fs unix.Statfs_t
	err = unix.Statfs(dir, &fs)
	block := int64(fs.Bsize) //nolint:unconvert // its type differs between systems
	return int64(fs.Blocks) * block, int64(fs.Bavail) * block, err
}
