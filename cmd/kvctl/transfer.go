package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

func (a *app) transferCommand() *cobra.Command {
	var keys keyFlags
	cmd := &cobra.Command{
		Use:     "transfer KEY NODE",
		Short:   "Make NODE, a name or an ID, the leader of KEY's range",
		Example: "  kvctl transfer colour n2",
		Args:    operands(2, 2),
		RunE: a.connected(func(ctx context.Context, args []string) error {
			key, err := keys.key(args[0])
			if err != nil {
				return err
			}
			done, err := a.timed(ctx, func(ctx context.Context) (*kvpb.TransferResponse, error) {
				return a.client.Transfer(ctx, key, args[1])
			})
			if err != nil {
				return err
			}
			return a.print(struct {
				Range  uint64 `json:"range_id,string"`
				Leader string `json:"leader"`
			}{done.RangeId, done.Leader}, fmt.Sprintf("%s leads range %d", quote(done.Leader), done.RangeId))
		}),
	}
	keys.register(cmd)
	return cmd
}
