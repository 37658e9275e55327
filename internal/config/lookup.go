package config

import (
	"errors"
	"fmt"

	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/schemes"
)

// Provider returns a built-in scheme. Its error suggests the name that was meant.
func Provider(name string) (schemes.Scheme, error) { return lookupProvider(name) }

// LoadSource is [LoadSettings] with one source of the file, and so needs the
// secrets of no other.
func LoadSource(flags Flags, name string, lookupEnv func(string) (string, bool)) (*Config, *model.Source, error) {
	l := newLoader(Input{Flags: flags, LookupEnv: lookupEnv}, nil)
	var names []string
	var source *model.Source
	l.read(func(n node) {
		for _, e := range l.entries(n) {
			if names = append(names, e.name); e.name == name {
				source = new(l.source(e).Source)
			}
		}
	})
	cfg, err := l.result()
	switch {
	case err != nil || source != nil:
		return cfg, source, err
	case cfg.File == "":
		return nil, nil, errors.New("there is no belay.yaml here to find the source in; name the file with --config")
	case len(names) == 0:
		return nil, nil, fmt.Errorf("%s declares no sources", cfg.File)
	}
	return nil, nil, fmt.Errorf("%s has no source %q; %s", cfg.File, name, suggest(name, names))
}
