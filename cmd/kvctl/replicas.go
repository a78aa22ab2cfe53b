package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

func (a *app) replicasCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "replicas [3|5]",
		Short:   "Show or set how many nodes hold each range",
		Long:    "Show or set how many nodes hold each range. Three survive the loss of one node, and five the loss of two.",
		Example: "  kvctl replicas\n  kvctl replicas 5",
		Args:    operands(0, 1),
		RunE: a.connected(func(ctx context.Context, args []string) error {
			given := new(kvpb.Settings)
			if len(args) > 0 {
				n, _ := strconv.ParseUint(args[0], 10, 8)
				if given.Replicas = uint32(n); n == 0 {
					return usage("a range can have 3 or 5 replicas, not %s", quote(args[0]))
				}
			}
			settings, err := a.configure(ctx, given)
			if err != nil {
				return err
			}
			return a.print(struct {
				Replicas uint32 `json:"replicas"`
			}{settings.Replicas}, fmt.Sprint(settings.Replicas))
		}),
	}
}

func (a *app) configure(ctx context.Context, given *kvpb.Settings) (*kvpb.Settings, error) {
	return a.timed(ctx, func(ctx context.Context) (*kvpb.Settings, error) { return a.client.Configure(ctx, given) })
}
