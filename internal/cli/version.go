package cli

import "runtime/debug"

// version is set by a build with
//
//	-ldflags '-X github.com/tidemark-kv/tidemark/internal/cli.version=v1.2.3'
var version string

// Version returns the version of this binary, or "dev" if it has none.
func Version() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}
