package datadir

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const draftInfix = ".partial-"

// A Draft is a file that only its owner can read, and that appears at its path
// whole and on disk, or not at all.
type Draft struct {
	*os.File
	path string
}

// NewDraft begins a file, which may lie outside any data directory. Defer Discard.
func NewDraft(path string) (*Draft, error) {
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+draftInfix+"*")
	return &Draft{file, path}, err
}

// Draft is NewDraft for one of the directory's own files.
func (d Dir) Draft(name string) (*Draft, error) {
	draft, err := NewDraft(d.Path(name))
	if err == nil {
		d.giveToOwner(draft.Name())
	}
	return draft, err
}

// Replace puts the file at its path, in place of any that is there.
func (d *Draft) Replace() error { return d.finish(os.Rename) }

// Create puts the file at its path, unless that is taken, which is [fs.ErrExist].
func (d *Draft) Create() error {
	return d.finish(func(from, to string) error {
		if err := os.Link(from, to); err == nil || errors.Is(err, fs.ErrExist) {
			return err
		} else if Exists(to) { // not every filesystem has links
			return fs.ErrExist
		}
		return os.Rename(from, to)
	})
}

func (d *Draft) finish(move func(from, to string) error) error {
	if err := errors.Join(d.Sync(), d.Close()); err != nil {
		return err
	}
	if err := move(d.Name(), d.path); err != nil {
		return err
	}
	d.Discard()
	return syncDir(filepath.Dir(d.path))
}

// Discard removes the file, unless it has been put at its path.
func (d *Draft) Discard() {
	_ = d.Close()           // it may be closed,
	_ = os.Remove(d.Name()) // or gone
}

// Exists reports whether a path is taken, or cannot be shown to be free.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// Stamped returns a name that is free in the directory: prefix, then the time.
func (d Dir) Stamped(prefix string) string {
	for at := time.Now().UTC(); ; at = at.Add(time.Second) {
		if name := prefix + at.Format("20060102T150405Z"); !Exists(d.Path(name)) {
			return name
		}
	}
}

// Rename gives a file another name, in place of any that has it.
func (d Dir) Rename(from, to string) error {
	if err := os.Rename(d.Path(from), d.Path(to)); err != nil {
		return err
	}
	return syncDir(string(d))
}

// Remove removes a file, if it is there.
func (d Dir) Remove(name string) error {
	if err := os.Remove(d.Path(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Preserve gives those of the files that exist a second place in a new
// directory, so that they outlast being replaced or removed here.
func (d Dir) Preserve(in Dir, names ...string) error {
	if err := in.create(); err != nil {
		return err
	}
	d.giveToOwner(string(in))
	for _, name := range names {
		if from := d.Path(name); Exists(from) && os.Link(from, in.Path(name)) != nil {
			if err := in.copyIn(from, name); err != nil {
				return err
			}
		}
	}
	return syncDir(string(in))
}

func (d Dir) copyIn(from, name string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	draft, err := d.Draft(name)
	if err != nil {
		return err
	}
	defer draft.Discard()
	if _, err := io.Copy(draft, source); err != nil {
		return err
	}
	return draft.Create()
}

// removeDrafts frees the room of databases that a killed command had begun.
func (d Dir) removeDrafts() error {
	entries, err := os.ReadDir(string(d))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), Database+draftInfix) {
			err = cmp.Or(err, d.Remove(entry.Name()))
		}
	}
	return err
}
