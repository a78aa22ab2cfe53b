package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

func (a *app) retentionCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:     "retention [DURATION]",
		Short:   "Show or set how long history is kept",
		Long:    "Show or set how long history is kept. Older versions are collected in the background. A key's current value never is.",
		Example: "  kvctl retention\n  kvctl retention 7d",
		Args:    operands(0, 1),
		RunE: a.connected(func(ctx context.Context, args []string) error {
			var wanted lifeFlag
			if len(args) > 0 {
				if err := wanted.Set(args[0]); err != nil {
					return err
				}
			}
			settings, err := a.configure(ctx, new(kvpb.Settings))
			if ms := uint64(time.Duration(wanted).Milliseconds()); err == nil && ms != 0 {
				if ms < settings.RetentionMs && !yes {
					err = a.confirm(fmt.Sprintf("destroy all history older than %v", &wanted))
				}
				if err == nil {
					settings, err = a.configure(ctx, &kvpb.Settings{RetentionMs: ms})
				}
			}
			if err != nil {
				return err
			}
			const day = 24 * time.Hour
			d := time.Duration(settings.RetentionMs) * time.Millisecond
			text := d.String()
			if d > day && d%day == 0 {
				text = fmt.Sprintf("%dd", d/day)
			}
			return a.print(struct {
				Retention string `json:"retention"`
				Ms        uint64 `json:"retention_ms"`
			}{text, settings.RetentionMs}, text)
		}),
	}
	cmd.Flags().BoolVar(&yes, "yes", false, "shorten it without asking")
	return cmd
}
