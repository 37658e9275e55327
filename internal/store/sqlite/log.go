package sqlite

import (
	"errors"

	"github.com/ncruces/go-sqlite3/vfs"
)

const (
	gatheringVFS = "belay"
	maxGathered  = 1 << 20
)

func init() { vfs.Register(gatheringVFS, gathering{vfs.Find("os").(vfs.VFSFilename)}) }

// gathering is the operating system's files, except that writes to the log are
// gathered: SQLite makes two system calls for each page, and one will do for a
// whole commit.
//
// It is sound only with synchronous=FULL, under which the log is synced before
// any other connection is told of what is in it.
type gathering struct{ vfs.VFSFilename }

func (g gathering) OpenFilename(name *vfs.Filename, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	file, opened, err := g.VFSFilename.OpenFilename(name, flags)
	if err == nil && flags&vfs.OPEN_WAL != 0 {
		file = &logFile{File: file}
	}
	return file, opened, err
}

type logFile struct {
	vfs.File
	gathered []byte
	offset   int64
}

func (f *logFile) WriteAt(p []byte, offset int64) (int, error) {
	if offset != f.offset+int64(len(f.gathered)) || len(f.gathered) >= maxGathered {
		if err := f.flush(); err != nil {
			return 0, err
		}
		f.offset = offset
	}
	f.gathered = append(f.gathered, p...)
	return len(p), nil
}

// flush returns the file's error as it is, since SQLite's code is read from its type.
func (f *logFile) flush() (err error) {
	if len(f.gathered) > 0 {
		_, err = f.File.WriteAt(f.gathered, f.offset)
		f.gathered = f.gathered[:0]
	}
	return err
}

func (f *logFile) Sync(flags vfs.SyncFlag) error {
	if err := f.flush(); err != nil {
		return err
	}
	return f.File.Sync(flags)
}

func (f *logFile) ReadAt(p []byte, offset int64) (int, error) {
	if err := f.flush(); err != nil {
		return 0, err
	}
	return f.File.ReadAt(p, offset)
}

func (f *logFile) Size() (int64, error) {
	if err := f.flush(); err != nil {
		return 0, err
	}
	return f.File.Size()
}

func (f *logFile) Truncate(size int64) error {
	if err := f.flush(); err != nil {
		return err
	}
	return f.File.Truncate(size)
}

func (f *logFile) Close() error { return errors.Join(f.flush(), f.File.Close()) }
