package main

import (
	"encoding/hex"

	"github.com/spf13/cobra"

	"github.com/tidemark-kv/tidemark/client"
)

// keyFlags read a KEY operand.
type keyFlags struct{ hex bool }

func (f *keyFlags) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.hex, "hex", false, "key arguments are hexadecimal")
}

func (f *keyFlags) key(arg string) (string, error) {
	if !f.hex {
		return arg, nil
	}
	key, err := hex.DecodeString(arg)
	if err != nil {
		return "", usage("with --hex, a key is pairs of hexadecimal digits such as 6b00ff, and %s is not", quote(arg))
	}
	return string(key), nil
}

// spanFlags read a SPAN: KEY, KEY --prefix, or START END.
type spanFlags struct {
	keyFlags
	prefix bool
}

func (f *spanFlags) register(cmd *cobra.Command) {
	f.keyFlags.register(cmd)
	cmd.Flags().BoolVar(&f.prefix, "prefix", false, "every key that begins with KEY")
	cmd.Args = operands(1, 2)
}

// span returns the span that args name, and whether they name just the key at its start.
func (f *spanFlags) span(args []string) (span client.Span, single bool, err error) {
	start, err := f.key(args[0])
	switch {
	case err != nil:
		return span, false, err
	case len(args) == 2 && f.prefix:
		return span, false, usage("--prefix takes one key, not a START and an END")
	case len(args) == 2:
		end, err := f.key(args[1])
		return client.Span{Start: start, End: end}, false, err
	case f.prefix:
		return client.Prefix(start), false, nil
	case start == "":
		return span, false, withHint(usage("the key is empty"), "For every key, add --prefix.")
	}
	return client.Key(start), true, nil
}
