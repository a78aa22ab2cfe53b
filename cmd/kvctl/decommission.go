package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

const decommissionPoll = 200 * time.Millisecond

func (a *app) decommissionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "decommission NODE",
		Short: "Move NODE's replicas elsewhere, and remove it from the cluster for good",
		Long: `Move NODE's replicas elsewhere, and remove it from the cluster for good. NODE is a name
or an ID, and may be dead. If it runs, it exits afterwards.

The command waits for as long as that takes. Interrupting it does not stop the work.`,
		Example: "  kvctl decommission n3",
		Args:    operands(1, 1),
		RunE: a.connected(func(ctx context.Context, args []string) error {
			node, shown := args[0], uint32(0)
			for {
				status, err := a.timed(ctx, func(ctx context.Context) (*kvpb.DecommissionResponse, error) {
					return a.client.Decommission(ctx, node)
				})
				if err != nil {
					return err
				}
				if status.Done {
					return a.print(struct {
						ID uint64 `json:"id,string"`
					}{status.Id}, fmt.Sprintf("node %d has left the cluster", status.Id))
				}
				if status.Replicas != shown {
					// Progress is a courtesy, so a failure to show it is ignored.
					_, _ = fmt.Fprintf(a.err, "node %d: replicas left to move: %d\n", status.Id, status.Replicas)
				}
				node, shown = fmt.Sprint(status.Id), status.Replicas
				if err := rpc.Sleep(ctx, decommissionPoll); err != nil {
					return err
				}
			}
		}),
	}
}
