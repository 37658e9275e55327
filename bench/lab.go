package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// cleanup is what must be undone, in reverse.
type cleanup []func()

func (c *cleanup) atClose(undo func()) { *c = append(*c, undo) }

func (c *cleanup) close() {
	for _, undo := range slices.Backward(*c) {
		undo()
	}
	*c = nil
}

// A lab is what the cases share.
type lab struct {
	options
	cleanup
	corpus      corpus
	postgresPid int                 // of the throwaway server, once one is needed
	histories   map[string]*storage // by database
}

func newLab(ctx context.Context, o options) (*lab, error) {
	l := &lab{options: o, histories: map[string]*storage{}}
	err := l.makeDirectories()
	if err == nil {
		l.corpus, err = newCorpus(o.payloads, o.seed)
	}
	if err == nil && o.binary != "" {
		l.binary, err = filepath.Abs(o.binary)
	} else if err == nil && o.other.url == nil {
		err = l.build(ctx)
	}
	if err != nil {
		l.close()
	}
	return l, err
}

// makeDirectories leaves them open to enter: under root, PostgreSQL runs as nobody.
func (l *lab) makeDirectories() (err error) {
	for _, dir := range []*string{&l.dir, &l.keep, &l.profile} {
		if *dir != "" && err == nil {
			if *dir, err = filepath.Abs(*dir); err == nil {
				err = os.MkdirAll(*dir, 0o755)
			}
		}
	}
	if err == nil {
		l.dir, err = os.MkdirTemp(l.dir, "belay-bench-")
	}
	if err != nil {
		return err
	}
	l.atClose(func() { _ = os.RemoveAll(l.dir) })
	return os.Chmod(l.dir, 0o711)
}

//go:embed profiler.go
var profilerSource []byte

func (l *lab) build(ctx context.Context) error {
	const command = "github.com/belay/belay/cmd/belay"
	goTool := func(args ...string) (string, error) {
		var problems strings.Builder
		cmd := exec.CommandContext(ctx, "go", args...)
		cmd.Stderr = &problems
		output, err := cmd.Output()
		if err != nil {
			return "", fmt.Errorf("build belay (run from the checkout, or pass -binary): %w\n%s", err, &problems)
		}
		return strings.TrimSpace(string(output)), nil
	}
	l.binary = filepath.Join(l.dir, "belay")
	args := []string{"build", "-o", l.binary}
	if l.profile != "" {
		dir, err := goTool("list", "-f", "{{.Dir}}", command)
		if err != nil {
			return err
		}
		source, overlay := filepath.Join(l.dir, "profiler.go"), filepath.Join(l.dir, "overlay.json")
		_, code, _ := strings.Cut(string(profilerSource), "\n") // without its build constraint
		text, err := json.Marshal(map[string]map[string]string{"Replace": {filepath.Join(dir, "profiler.go"): source}})
		if err := errors.Join(err, os.WriteFile(source, []byte(code), 0o600), os.WriteFile(overlay, text, 0o600)); err != nil {
			return err
		}
		args = append(args, "-overlay", overlay)
	}
	_, err := goTool(append(args, command)...)
	return err
}

// profilePath is where a case's CPU profile goes, or "" if none is wanted.
func (l *lab) profilePath(c benchCase) string {
	if l.profile == "" {
		return ""
	}
	return filepath.Join(l.profile, c.on+"-"+c.name+".pprof")
}
