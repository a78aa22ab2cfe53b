package main

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/tidemark-kv/tidemark/client"
)

type incrFlags struct {
	keys  keyFlags
	write writeFlags
}

func (a *app) incrCommand() *cobra.Command {
	var f incrFlags
	cmd := &cobra.Command{
		Use:   "incr KEY [N]",
		Short: "Add N, or 1, to a decimal value, and print the result",
		Long:  "Atomically add N, or 1, to a decimal 64-bit value, and print the result. A missing key counts as 0.",
		Example: `  kvctl incr visits
  kvctl incr stock -5 --request-id order-1042`,
		Args: operands(1, 2),
		RunE: a.connected(func(ctx context.Context, args []string) error { return a.incr(ctx, f, args) }),
	}
	f.keys.register(cmd)
	f.write.register(cmd)
	return cmd
}

func (a *app) incr(ctx context.Context, f incrFlags, args []string) error {
	key, err := f.keys.key(args[0])
	if err != nil {
		return err
	}
	delta, err := parseDelta(args[1:])
	if err != nil {
		return err
	}
	result, err := a.write(ctx, f.write, 0, func(ctx context.Context) (client.WriteResult, error) {
		return a.client.Increment(ctx, key, delta, f.write.options()...)
	})
	if err != nil {
		return err
	}
	// A string, as get gives it: a JSON parser may round a number.
	value := strconv.FormatInt(result.Value, 10)
	return a.print(struct {
		writeResultJSON
		Value string `json:"value"`
	}{newWriteResultJSON(result), value}, value)
}

// parseDelta reads the optional operand N.
func parseDelta(args []string) (int64, error) {
	if len(args) == 0 {
		return 1, nil
	}
	delta, err := strconv.ParseInt(args[0], 10, 64)
	if err != nil {
		return 0, usage("N must be a whole number that fits in 64 bits, and %s is not", quote(args[0]))
	}
	return delta, nil
}
