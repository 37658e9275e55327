package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxNamedBytes bounds a file of secrets or certificates.
const maxNamedBytes = 1 << 20

var errEmptyFile = errors.New("is an empty file; fill it, or name another")

func readBounded(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, unreadable(err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if err != nil {
		return nil, unreadable(err)
	}
	return data, checkSize(data, limit)
}

func checkSize(data []byte, limit int64) error {
	if int64(len(data)) > limit {
		return fmt.Errorf("is larger than the %d KiB allowed; check that it is the right file", limit>>10)
	}
	return nil
}

// unreadable leaves the path out, since a key may have been pasted in its place.
func unreadable(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot be read (%w); check the path and its permissions", err)
}

func checkPath(text string) error {
	switch {
	case text == "":
		return errors.New("is empty; give a path")
	case strings.HasPrefix(text, "~"):
		return errors.New("starts with ~, which only a shell expands; write ${HOME} in its place")
	}
	return nil
}

func (l *loader) beside(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(l.config.File), path)
}

// decodeText goes by the byte order mark, if there is one, and drops it.
func decodeText(data []byte) (string, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return string(data), err
}

func isText(text string) bool { return utf8.ValidString(text) && !strings.Contains(text, "\x00") }

// readNamed keeps one copy of a text file, however many values name it.
func (l *loader) readNamed(path string) (string, error) {
	if l.files[path] == "" {
		data, err := readBounded(path, maxNamedBytes)
		if err != nil {
			return "", err
		}
		switch text, err := decodeText(data); {
		case err != nil, !isText(text):
			return "", errors.New("is not UTF-8 text; save it as UTF-8")
		case text == "":
			return "", errEmptyFile
		default:
			l.files[path] = text
		}
	}
	return l.files[path], nil
}

// fileValue returns what a file holds, without the final line break that editors add.
func (l *loader) fileValue(path string) (string, error) {
	text, err := l.readNamed(path)
	if text = strings.TrimRight(text, "\r\n"); err == nil && text == "" {
		err = errors.New("holds only a line break; fill it")
	}
	if err != nil {
		return "", fmt.Errorf("the file named here %w", err)
	}
	return text, nil
}
