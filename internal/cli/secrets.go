package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
)

const maxSecretFile = 64 << 10

// secretInVariable reads the variable that a flag names.
func secretInVariable(flag, name string) (string, error) {
	if secret := os.Getenv(name); secret != "" {
		return secret, nil
	}
	// What looks like no name may be the secret itself.
	if plain, _ := regexp.MatchString(`^[A-Z_][A-Z0-9_]{0,47}$`, name); !plain {
		return "", fmt.Errorf("%s names no variable that is set; give the name without $, and export the variable", flag)
	}
	return "", fmt.Errorf("%s: %s is not set, or is empty; export it", flag, name)
}

// secretInFile reads the file that a flag or variable names, and drops only what
// an editor adds: a byte order mark and final line ends.
func secretInFile(namedBy, path string) (string, error) {
	text, err := readAtMost(path, maxSecretFile)
	if bad, ok := errors.AsType[*fs.PathError](err); ok { // the path may be the secret itself
		return "", fmt.Errorf("%s: %w; give the path of a file that holds the secret", namedBy, bad.Err)
	} else if err != nil {
		return "", fmt.Errorf("%s: %w", namedBy, err)
	} else if bytes.IndexByte(text, 0) >= 0 {
		return "", fmt.Errorf("%s: %s is in UTF-16, or is not text; save it as UTF-8", namedBy, path)
	}
	secret := strings.Trim(strings.TrimPrefix(string(text), "\ufeff"), "\r\n")
	if strings.TrimSpace(secret) == "" {
		return "", fmt.Errorf("%s: %s is empty", namedBy, inputName(path))
	}
	return secret, nil
}
