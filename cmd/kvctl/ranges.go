package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
)

func (a *app) rangesCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "ranges",
		Short:   "List the ranges, with their leaders and replicas",
		Long:    `List the ranges, with their leaders and replicas. The bound "" is open.`,
		Example: "  kvctl ranges",
		Args:    operands(0, 0),
		RunE:    a.connected(a.ranges),
	}
}

type rangeJSON struct {
	ID          uint64   `json:"id,string"`
	Start       *string  `json:"start,omitempty"`
	StartBase64 []byte   `json:"start_base64,omitempty"`
	End         *string  `json:"end,omitempty"`
	EndBase64   []byte   `json:"end_base64,omitempty"`
	Leader      string   `json:"leader"`
	Replicas    []string `json:"replicas"`
	Learners    []string `json:"learners,omitempty"`
	Bytes       uint64   `json:"bytes"`
}

func (a *app) ranges(ctx context.Context, _ []string) error {
	list, err := a.timed(ctx, a.client.Ranges)
	if err != nil {
		return err
	}
	var rows []row
	for _, r := range list.Ranges {
		start, end := string(r.Span.GetStart()), string(r.Span.GetEnd())
		object := rangeJSON{ID: r.Id, Leader: r.Leader, Replicas: append([]string{}, r.Replicas...), Learners: r.Learners, Bytes: r.Bytes}
		object.Start, object.StartBase64 = textOrBase64(start)
		object.End, object.EndBase64 = textOrBase64(end)
		var replicas []string
		for _, name := range r.Replicas {
			replicas = append(replicas, quote(name))
		}
		for _, name := range r.Learners {
			replicas = append(replicas, quote(name)+" (learner)")
		}
		rows = append(rows, row{object, []string{
			fmt.Sprint(r.Id), quote(start), quote(end), quote(r.Leader), strings.Join(replicas, ", "), humanize.IBytes(r.Bytes),
		}})
	}
	return a.printTable([]string{"ID", "START", "END", "LEADER", "REPLICAS", "SIZE"}, rows)
}
