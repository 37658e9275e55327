package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// npmInstall runs npm ci in dir, unless this very lock file has been installed.
func npmInstall(dir string) error {
	installed := filepath.Join(dir, "node_modules", ".installed-lock")
	lock, err := os.ReadFile(filepath.Join(dir, "package-lock.json"))
	if old, _ := os.ReadFile(installed); err != nil || bytes.Equal(old, lock) {
		return err
	}
	npm := exec.Command("npm", "ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund")
	npm.Dir = dir
	if out, err := npm.CombinedOutput(); err != nil {
		return fmt.Errorf("npm ci in %s: %w\n%s", dir, err, out)
	}
	return os.WriteFile(installed, lock, 0o600)
}
