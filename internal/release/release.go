// Package release says which Belay this is.
package release

import "runtime/debug"

// version is set by the linker in a release.
var version string

// Version returns the release's version or, in any other build, what Go knows
// of this module, which may be a library of the program's.
func Version() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == "github.com/belay/belay" {
				return module.Version
			}
		}
	}
	return "(devel)"
}
