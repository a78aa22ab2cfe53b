package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "List the nodes, as the first endpoint to answer sees them",
		Example: `  kvctl status
  kvctl status -w json`,
		Args: operands(0, 0),
		RunE: a.connected(a.status),
	}
}

type nodeJSON struct {
	ID       uint64  `json:"id,string"`
	Name     string  `json:"name"`
	Address  string  `json:"address"`
	Version  string  `json:"version"`
	State    string  `json:"state"`
	Reason   string  `json:"reason,omitempty"`
	OffsetMs float64 `json:"offset_ms"`
	Replicas uint32  `json:"replicas"`
	Leases   uint32  `json:"leases"`
	DiskFull bool    `json:"disk_full,omitempty"`
}

func (a *app) status(ctx context.Context, _ []string) error {
	status, err := a.timed(ctx, a.client.Status)
	if err != nil {
		return err
	}
	header := []string{"ID", "NAME", "ADDRESS", "VERSION", "STATE", "OFFSET", "REPLICAS", "LEASES"}
	if slices.ContainsFunc(status.Nodes, func(n *kvpb.NodeStatus) bool { return n.Reason != "" }) {
		header = append(header, "REASON")
	}
	var rows []row
	for _, n := range status.Nodes {
		cells := []string{
			fmt.Sprint(n.Id), quote(n.Name), quote(n.Address), quote(n.Version), quote(n.State),
			fmt.Sprintf("%+.1fms", n.OffsetMs), fmt.Sprint(n.Replicas), fmt.Sprint(n.Leases), printable(n.Reason),
		}
		rows = append(rows, row{nodeJSON{n.Id, n.Name, n.Address, n.Version, n.State, n.Reason, n.OffsetMs, n.Replicas, n.Leases, n.DiskFull}, cells[:len(header)]})
	}
	return a.printTable(header, rows)
}
