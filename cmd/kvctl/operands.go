package main

import (
	"errors"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// shield hides an operand's dash from the flag parser. No real argument holds it.
const shield = "\x00"

var negativeNumber = regexp.MustCompile(`^-\.?\d`)

// shieldOperands lets a negative number be an operand, as in "incr stock -5".
func shieldOperands(root *cobra.Command, args []string) ([]string, error) {
	cmd, _, _ := root.Find(args) // running the command reports this error
	shielded := append([]string{}, args...)
	for i := 0; i < len(args) && args[i] != "--"; i++ {
		switch arg := args[i]; {
		case takesValue(cmd, arg):
			i++
		case negativeNumber.MatchString(arg):
			shielded[i] = shield + arg
		case strings.HasPrefix(arg, "-h") && arg != "-h":
			// "put k -hello" would be read as -h -e llo, print the help and exit 0.
			return nil, dashError("unknown flag " + arg)
		}
	}
	return shielded, nil
}

func unshield(args []string) []string {
	for i, arg := range args {
		args[i] = strings.TrimPrefix(arg, shield)
	}
	return args
}

// takesValue reports whether arg is a flag whose value is the next argument.
func takesValue(cmd *cobra.Command, arg string) (takes bool) {
	check := func(f *pflag.Flag) {
		takes = takes || f.NoOptDefVal == "" && (arg == "--"+f.Name || f.Shorthand != "" && arg == "-"+f.Shorthand)
	}
	cmd.Flags().VisitAll(check)
	cmd.Root().PersistentFlags().VisitAll(check)
	return takes
}

func explainFlagError(_ *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() != "" {
		return dashError(err.Error())
	}
	return err
}

func dashError(message string) error {
	return withHint(usage("%s", message), "A key or value that begins with a dash goes after --, as in: kvctl put -- KEY -VALUE")
}

// operands requires from least to most operands.
func operands(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) >= least && len(args) <= most {
			return nil
		}
		problem := "too many arguments"
		if len(args) < least {
			problem = "missing arguments"
		}
		return withHint(usage("%s", problem), "Usage: %s\nFor example:\n%s", cmd.UseLine(), cmd.Example)
	}
}
