package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
)

func (a *app) clocksCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "clocks",
		Short: "List how far each node's wall clock is from an endpoint's",
		Example: `  kvctl clocks
  kvctl clocks -e 127.0.0.1:7430`,
		Args: operands(0, 0),
		RunE: a.connected(a.clocks),
	}
}

type clockJSON struct {
	ID          uint64  `json:"id,string"`
	Name        string  `json:"name"`
	State       string  `json:"state"`
	OffsetMs    float64 `json:"offset_ms"`
	ErrorMs     float64 `json:"error_ms"`
	AgeMs       float64 `json:"age_ms"`
	Fresh       bool    `json:"fresh"`
	MeasuredBy  string  `json:"measured_by"`
	MaxOffsetMs float64 `json:"max_offset_ms"`
	ThresholdMs float64 `json:"threshold_ms"`
}

func (a *app) clocks(ctx context.Context, _ []string) error {
	clocks, err := a.timed(ctx, a.client.Clocks)
	if err != nil {
		return err
	}
	var rows []row
	for _, c := range clocks.Offsets {
		rows = append(rows, row{
			clockJSON{c.Id, c.Name, c.State, c.OffsetMs, c.ErrorMs, c.AgeMs, c.Fresh, clocks.Node, clocks.MaxOffsetMs, clocks.ThresholdMs},
			[]string{
				fmt.Sprint(c.Id), quote(c.Name), quote(c.State), fmt.Sprintf("%+.1fms", c.OffsetMs),
				fmt.Sprintf("±%.1fms", c.ErrorMs), fmt.Sprintf("%.0fms", c.AgeMs), fmt.Sprint(c.Fresh),
			},
		})
	}
	if err := a.printTable([]string{"ID", "NAME", "STATE", "OFFSET", "ERROR", "AGE", "FRESH"}, rows); err != nil || a.format == jsonFormat {
		return err
	}
	return a.printLine(fmt.Sprintf("\nMeasured by %s. The max offset is %.0fms; a node leaves service when a majority fits within %.0fms without it.",
		quote(clocks.Node), clocks.MaxOffsetMs, clocks.ThresholdMs))
}
