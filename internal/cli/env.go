// Package cli holds what the kvnode and kvctl commands share.
package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

// BindEnv gives each flag that is not on the command line the value of its
// environment variable, and marks it as changed. With the prefix KVNODE,
// --max-offset is KVNODE_MAX_OFFSET. An empty variable counts as unset.
func BindEnv(flags *pflag.FlagSet, prefix string) error {
	var problems []error
	flags.VisitAll(func(flag *pflag.Flag) {
		// KVNODE_VERSION is far likelier to be an image's tag than a request to print it.
		if flag.Changed || flag.Name == "help" || flag.Name == "version" {
			return
		}
		name := prefix + "_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := os.Getenv(name); value != "" {
			if err := flags.Set(flag.Name, value); err != nil {
				problems = append(problems, fmt.Errorf("environment variable %s: %w", name, err))
			}
		}
	})
	return errors.Join(problems...)
}
