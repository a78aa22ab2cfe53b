package main

import (
	"context"

	"github.com/spf13/cobra"
)

func (a *app) initCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init",
		Short: "Found a cluster from nodes that were started with --join",
		Long: `Found a cluster from the nodes on an endpoint's join list. It does so only when a majority
of them answers and none belongs to a cluster, so it is safe to repeat.`,
		Example: "  kvctl init -e 127.0.0.1:7420",
		Args:    operands(0, 0),
		RunE: a.connected(func(ctx context.Context, _ []string) error {
			done, err := a.timed(ctx, a.client.Init)
			if err != nil {
				return err
			}
			line := "cluster " + quote(done.ClusterId) + " is already initialised"
			if done.Founded {
				line = "founded cluster " + quote(done.ClusterId)
			}
			return a.print(struct {
				ClusterID string `json:"cluster_id"`
				Founded   bool   `json:"founded"`
			}{done.ClusterId, done.Founded}, line)
		}),
	}
}
