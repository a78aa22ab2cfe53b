package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/tidemark-kv/tidemark/hlc"
)

func (a *app) nowCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "now",
		Short: "Print the cluster's time",
		Long:  "Print a timestamp above every write that the reachable nodes know of.",
		Example: `  before=$(kvctl now)
  kvctl get colour --at "$before"`,
		Args: operands(0, 0),
		RunE: a.connected(func(ctx context.Context, _ []string) error {
			now, err := a.now(ctx)
			if err != nil {
				return err
			}
			return a.print(struct {
				Timestamp hlc.Timestamp `json:"ts"`
			}{now}, now.String())
		}),
	}
}
