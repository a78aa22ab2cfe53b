package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidemark-kv/tidemark/rpc/certs"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

func certsCommand() *cobra.Command {
	const day, maxDays = 24 * time.Hour, 3650
	var hosts []string
	var days int
	cmd := &cobra.Command{
		Use:   "certs DIR --hosts NAME,...",
		Short: "Make a certificate authority, and node and client certificates",
		Long: `Make a certificate and key for each role in DIR: node, admin, read-write and read-only.
The authority in DIR signs them, and is made if there is none. Run it again to renew.

A node needs ca.crt, node.crt and node.key. A client needs ca.crt and one role's two
files. Keep ca.key away from both.`,
		Example: "  kvnode certs ./certs --hosts kv1.example.com,kv2.example.com,kv3.example.com",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(hosts) == 0 {
				return kvpb.Invalid("--hosts is required: the names and addresses by which the nodes are reached")
			}
			if days < 1 || days > maxDays {
				return kvpb.Invalid("--days is %d, but must be from 1 to %d", days, maxDays)
			}
			newCA, err := certs.Issue(args[0], hosts, time.Duration(days)*day)
			if errors.Is(err, certs.ErrBadHost) {
				return kvpb.Invalid("--hosts: %v", err)
			} else if err != nil {
				return err
			}
			authority := "the existing"
			if newCA {
				authority = "a new"
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Wrote node, admin, read-write and read-only certificates to %s, signed by %s authority and valid for %d days.\n", args[0], authority, days)
			return err
		},
	}
	cmd.Flags().StringSliceVar(&hosts, "hosts", nil, "the nodes' host `names` and IP addresses; loopback is always included")
	cmd.Flags().IntVar(&days, "days", 730, "how many days the certificates are valid")
	return cmd
}
