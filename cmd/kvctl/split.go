package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

func (a *app) splitCommand() *cobra.Command {
	var keys keyFlags
	cmd := &cobra.Command{
		Use:     "split KEY",
		Short:   "Make KEY the first of a range",
		Long:    "Make KEY the first of a range. Large ranges split by themselves; this spreads a load sooner. It cannot be undone.",
		Example: "  kvctl split users/m",
		Args:    operands(1, 1),
		RunE: a.connected(func(ctx context.Context, args []string) error {
			key, err := keys.key(args[0])
			if err != nil {
				return err
			}
			done, err := a.timed(ctx, func(ctx context.Context) (*kvpb.SplitResponse, error) { return a.client.Split(ctx, key) })
			if err != nil {
				return err
			}
			return a.print(struct {
				Range uint64 `json:"range_id,string"`
			}{done.RangeId}, fmt.Sprintf("range %d begins at %s", done.RangeId, quote(key)))
		}),
	}
	keys.register(cmd)
	return cmd
}
