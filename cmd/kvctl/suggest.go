package main

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// commandLine returns the running command, ready to paste into a shell, with the
// flags named in drop left out and the words in add put in.
func (a *app) commandLine(drop []string, add ...string) string {
	var flags []string
	a.cmd.Flags().VisitAll(func(f *pflag.Flag) {
		value := f.Value.String()
		if list, ok := f.Value.(pflag.SliceValue); ok {
			value = strings.Join(list.GetSlice(), ",")
		}
		switch {
		case !f.Changed || slices.Contains(drop, f.Name):
		case f.NoOptDefVal == "":
			flags = append(flags, "--"+f.Name, value)
		case value == f.NoOptDefVal:
			flags = append(flags, "--"+f.Name)
		}
	})
	words := slices.Concat(a.args, flags, add)
	if slices.ContainsFunc(a.args, func(arg string) bool { return strings.HasPrefix(arg, "-") }) {
		words = slices.Concat(flags, add, []string{"--"}, a.args)
	}
	for i, word := range words {
		words[i] = shellQuote(word)
	}
	return a.cmd.CommandPath() + " " + strings.Join(words, " ")
}
