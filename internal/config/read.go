package config

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// fields maps each key that a mapping may hold to the reader of its value.
type fields map[string]func(node)

// fields reads a mapping, and returns the keys that it lacks. One that is
// misspelt is reported as such, and not as lacking too.
func (l *loader) fields(n node, readers fields) (lacks map[string]bool) {
	if n.kind == mapping || n.kind == empty {
		lacks = make(map[string]bool, len(readers))
		for key := range readers {
			lacks[key] = true
		}
	}
	for _, e := range l.entries(n) {
		if read, ok := readers[e.name]; ok {
			read(e.labelled(e.name))
			delete(lacks, e.name)
		} else {
			known := slices.Sorted(maps.Keys(readers))
			l.failf(node{line: e.line}, "unknown key%s; %s", quoteKey(e.name, e.value), suggest(e.name, known))
			delete(lacks, nearest(e.name, known))
		}
	}
	return lacks
}

// labelled returns the entry's value, set to report mistakes under key. Those
// of a whole block belong on the line that opens it.
func (e entry) labelled(key string) node {
	n := e.value
	n.key = key
	if n.kind != scalar {
		n.line = e.line
	}
	return n
}

var plainKey = regexp.MustCompile(`^[A-Za-z][A-Za-z_.-]{0,23}$`)

// quoteKey returns a key for a message, unless it may be a stray secret.
func quoteKey(key string, value node) string {
	if value.kind == empty || !plainKey.MatchString(key) {
		return ""
	}
	return fmt.Sprintf(" %q", key)
}

// entries takes a key with nothing under it for an empty mapping.
func (l *loader) entries(n node) []entry {
	if n.kind != mapping && n.kind != empty {
		l.failf(n, "expected key: value pairs here; write one to a line, with a space after the colon and no dash before")
	}
	return n.entries
}

func (l *loader) list(n node) ([]node, bool) {
	if n.kind != list {
		l.failf(n, `must be a list; write it in brackets, like ["one", "two"]`)
		return nil, false
	}
	items := slices.Clone(n.items)
	for i := range items {
		items[i].key = n.key
	}
	return items, true
}

// scalar gives use the node's text, with its variables expanded.
func (l *loader) scalar(n node, use func(text string) error) {
	switch n.kind {
	case empty:
		l.failf(n, "has no value; give one, in quotes if it starts with # or &, or remove it")
	case scalar:
		if text, err := l.expand(n.text); l.check(n, err) {
			l.check(n, use(text))
		}
	default:
		l.failf(n, "must be a single value; remove the brackets or the nesting, or quote it")
	}
}

var bareVariable = regexp.MustCompile(`(^|^\w+ )\$[A-Za-z_]\w*$`)

// secret is scalar for a value in which a slip would pass unseen.
func (l *loader) secret(n node, use func(text string) error) {
	l.scalar(n, func(text string) error {
		if bareVariable.MatchString(n.text) {
			return errors.New(`$NAME is not expanded; write "${NAME}" (a secret that really starts with $ can come from a variable)`)
		}
		if strings.ContainsFunc(n.text, invisible) {
			return errors.New("holds a no-break space or another invisible character; type it again, or if that is meant, take it from a variable")
		}
		if err := checkSecret(text); err != nil {
			return err
		}
		return use(text)
	})
}

// path is scalar for a path, which is relative to the file.
func (l *loader) path(n node, use func(path string) error) {
	l.scalar(n, func(path string) error {
		if err := checkPath(path); err != nil {
			return err
		}
		return use(l.beside(path))
	})
}

var reference = regexp.MustCompile(`\$\$\{|\$\{(?:([A-Za-z_]\w*)\}|file:[^}]+\})?`)

// expand replaces each ${NAME} and ${file:PATH} once: what they hold is never read again.
func (l *loader) expand(text string) (string, error) {
	var first error
	text = reference.ReplaceAllStringFunc(text, func(match string) string {
		if first != nil || match == "$${" {
			return "${"
		}
		var value string
		switch path, isFile := strings.CutPrefix(match, "${file:"); {
		case !isFile:
			value, first = l.variable(strings.Trim(match, "${}"))
		case strings.HasPrefix(path, "~"), strings.Contains(path, "${"):
			first = errors.New("neither ~ nor a variable is expanded in ${file:PATH}; write the path out")
		default:
			value, first = l.fileValue(l.beside(strings.TrimSuffix(path, "}")))
		}
		if l.expanded += len(value); l.expanded > maxWeight {
			first = fmt.Errorf("the variables expand to more than %d MiB; use fewer", maxWeight>>20)
		}
		return value
	})
	return text, first
}

func (l *loader) variable(name string) (string, error) {
	if name == "" {
		return "", errors.New("${ opens no variable; write ${NAME}, which takes no default, or $${ for the characters themselves")
	}
	value, set := l.LookupEnv(name)
	switch {
	case !set && l.Embedded:
		return "", fmt.Errorf("%s is not set; have Config.LookupEnv supply it, as os.LookupEnv does from the environment", describeVariable(name))
	case !set:
		return "", fmt.Errorf("%s is not set; export it before starting Belay", describeVariable(name))
	case value == "":
		return "", fmt.Errorf("%s is empty; give it a value", describeVariable(name))
	}
	return value, nil
}

var usualVariable = regexp.MustCompile(`^([A-Z]{1,15}\d?|[A-Z][A-Z0-9]*(_[A-Z0-9]*)+)$`)

// describeVariable names a variable only if the name looks like one: people
// put the secret itself where its name belongs.
func describeVariable(name string) string {
	if usualVariable.MatchString(name) {
		return "the variable " + name
	}
	return "the variable named here"
}
