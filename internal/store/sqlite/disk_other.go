//go:build !linux && !darwin && !freebsd && !windows

package sqlite

// measureFilesystem reports a disk that cannot be seen.
func measureFilesystem(string) (size, free int64, err error) { return 0, 0, nil }
