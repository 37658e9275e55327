package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// maxReported keeps the report of a file that is all wrong readable.
const maxReported = 200

type mistake struct {
	line int // 0 outside the file
	err  error
}

// fail records a mistake at a value of the file.
func (l *loader) fail(n node, err error) {
	if n.key != "" {
		err = fmt.Errorf("%s: %w", n.key, err)
	}
	l.mistakes = append(l.mistakes, mistake{n.line, fmt.Errorf("%s:%d: %w", l.config.File, n.line, err)})
}

func (l *loader) failf(n node, format string, args ...any) {
	l.fail(n, fmt.Errorf(format, args...))
}

// check records err, if there is one, and reports whether all was well.
func (l *loader) check(n node, err error) bool {
	if err != nil {
		l.fail(n, err)
	}
	return err == nil
}

// failAt records err, if there is one, at a flag, a variable or a whole file.
func (l *loader) failAt(place string, err error) {
	if err != nil {
		l.mistakes = append(l.mistakes, mistake{0, fmt.Errorf("%s: %w", place, err)})
	}
}

func (l *loader) report() error {
	slices.SortStableFunc(l.mistakes, func(a, b mistake) int { return cmp.Compare(a.line, b.line) })
	var errs []error
	seen := map[string]bool{} // a mistake under an anchor is met once for each alias
	for _, m := range l.mistakes {
		if text := m.err.Error(); !seen[text] {
			seen[text] = true
			errs = append(errs, m.err)
		}
	}
	if more := len(errs) - maxReported; more > 0 {
		errs = append(errs[:maxReported], fmt.Errorf("and %d more", more))
	}
	return errors.Join(errs...)
}
