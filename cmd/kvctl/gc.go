package main

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

func (a *app) gcCommand() *cobra.Command {
	var before timeFlag
	var yes bool
	cmd := &cobra.Command{
		Use:   "gc",
		Short: "Destroy the history before a time, now",
		Long: `Destroy the history before a time, now, even if a scan or a watch still needs it. Current
values stay. History older than the retention is collected without this.`,
		Example: "  kvctl gc --before -1h",
		Args:    operands(0, 0),
		RunE: a.connected(func(ctx context.Context, _ []string) error {
			ts, err := a.required(ctx, "before", before)
			if err == nil && !yes {
				err = a.confirm(fmt.Sprintf("destroy all history before %v", ts))
			}
			var freed uint64
			for key, more := "", true; more && err == nil; more = key != "" {
				var r *kvpb.CollectResponse
				r, err = a.timed(ctx, func(ctx context.Context) (*kvpb.CollectResponse, error) { return a.client.Collect(ctx, key, ts) })
				key, freed = string(r.GetSpan().GetEnd()), freed+r.GetBytes()
			}
			if err != nil {
				return err
			}
			return a.print(struct {
				Before hlc.Timestamp `json:"before"`
				Bytes  uint64        `json:"bytes"`
			}{ts, freed}, fmt.Sprintf("collected %s of history before %v", humanize.IBytes(freed), ts))
		}),
	}
	cmd.Flags().Var(&before, "before", "the oldest time that stays readable")
	cmd.Flags().BoolVar(&yes, "yes", false, "do not ask")
	return cmd
}
