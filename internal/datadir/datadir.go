// Package datadir owns the data directory: the names of the files in it, the
// lock that keeps a second process out, and the secrets made at first start.
package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/gofrs/flock"
)

// The files in a data directory.
const (
	Database   = "belay.db"
	MasterKey  = "master.key"
	AdminToken = "admin.token"
	lockFile   = "lock"
)

// A Dir is the path of a data directory.
type Dir string

// Path returns the path of a file in the directory.
func (d Dir) Path(name string) string { return filepath.Join(string(d), name) }

// Lock creates the directory if need be and holds it until unlock is called or
// the process ends.
func (d Dir) Lock() (unlock func() error, err error) {
	if err := d.create(); err != nil {
		return nil, err
	}
	lock := flock.New(d.Path(lockFile))
	switch held, err := lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("lock the data directory: %w", err)
	case !held:
		return nil, fmt.Errorf("another Belay is using %s: stop it, or give this one its own data_dir", d)
	}
	return lock.Unlock, nil
}

// Secret returns the text of a secret file. If there is none, the error is
// [fs.ErrNotExist].
func (d Dir) Secret(name string) (string, error) {
	text, err := os.ReadFile(d.Path(name))
	return strings.TrimSpace(strings.TrimPrefix(string(text), "\uFEFF")), err
}

// SaveSecret writes a file that only its owner can read. It appears whole and
// on disk, or not at all.
func (d Dir) SaveSecret(name, text string) error {
	if err := d.create(); err != nil {
		return err
	}
	file, err := os.CreateTemp(string(d), name+".*")
	if err != nil {
		return err
	}
	_, err = file.WriteString(text + "\n")
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), d.Path(name))
	}
	if err != nil {
		return errors.Join(fmt.Errorf("write %s: %w", d.Path(name), err), os.Remove(file.Name()))
	}
	return syncDir(string(d))
}

func (d Dir) create() error {
	if _, err := os.Stat(string(d)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return fmt.Errorf("create the data directory: %w", err)
	}
	return syncDir(filepath.Dir(filepath.Clean(string(d))))
}

// syncDir makes the names in a directory survive a power cut.
func syncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil // it cannot sync a directory, and journals names itself
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
