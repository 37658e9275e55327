package sqlite

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"time"
)

// Places in the first 100 bytes of a database, as https://sqlite.org/fileformat.html gives them.
const (
	atFormat      = 18 // two bytes, each 1 with a rollback journal and 2 with a log
	atUserVersion = 60 // in a backup, its checksum
	atApplication = 68 // in a backup, backupTag
)

const backupTag = "BLAY"

type header [100]byte

// readHeader returns zeros for what a short file lacks.
func readHeader(path string) (h header, _ error) {
	file, err := os.Open(path)
	if err != nil {
		return h, err
	}
	defer file.Close()
	if _, err := file.ReadAt(h[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return h, err
	}
	return h, nil
}

// logged reports whether the database has been in use, since a backup and a
// rewritten file are made without a log. If not, any log beside it is another file's.
func (h *header) logged() bool { return h[atFormat] == 2 }

func (h *header) isSQLite() bool { return bytes.HasPrefix(h[:], []byte("SQLite format 3\x00")) }

func (h *header) isBackup() bool {
	return h.isSQLite() && !h.logged() && bytes.HasPrefix(h[atApplication:], []byte(backupTag))
}

func (h *header) checksum() uint32 { return binary.BigEndian.Uint32(h[atUserVersion:]) }

// SetStaleLogAside clears away what an earlier database left beside the file that
// has taken its place. SQLite would apply that log to the new file, and ruin it.
// The log is kept, as it has the last commits of a file that may only have been moved.
func SetStaleLogAside(path string) error {
	h, err := readHeader(path)
	if err != nil || !h.isSQLite() || h.logged() {
		return err
	}
	for _, suffix := range []string{indexSuffix, journalSuffix} {
		if err := os.Remove(path + suffix); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	if !exists(path + LogSuffix) {
		return nil
	}
	return os.Rename(path+LogSuffix, path+LogSuffix+".stale-"+time.Now().UTC().Format("20060102T150405Z"))
}
