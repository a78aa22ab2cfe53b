package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
)

func (a *app) locksCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "locks",
		Short:   "List the locks that are held",
		Example: "  kvctl locks",
		Args:    operands(0, 0),
		RunE: a.connected(func(ctx context.Context, _ []string) error {
			held, err := a.timed(ctx, a.client.Locks)
			if err != nil {
				return err
			}
			var rows []row
			for _, l := range held {
				granted, expires := hlc.Timestamp(l.Granted), hlc.Timestamp(l.Expires)
				rows = append(rows, row{struct {
					Name    string        `json:"name"`
					Token   uint64        `json:"token,string"`
					Owner   string        `json:"owner"`
					Granted hlc.Timestamp `json:"granted"`
					Expires hlc.Timestamp `json:"expires"`
					Waiting uint32        `json:"waiting"`
				}{l.Name, l.Token, l.Owner, granted, expires, l.Waiting},
					[]string{quote(l.Name), fmt.Sprint(l.Token), quote(l.Owner), granted.String(), expires.String(), fmt.Sprint(l.Waiting)}})
			}
			return a.printTable([]string{"NAME", "TOKEN", "OWNER", "GRANTED", "EXPIRES", "WAITING"}, rows)
		}),
	}
}

func (a *app) unlockCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "unlock NAME [TOKEN]",
		Short: "Force a lock's release",
		Long: `Force a lock's release; with TOKEN, only that grant's. The holder's fenced writes fail from
then on. It finds out itself within three seconds, and until then runs beside the next holder.`,
		Example: "  kvctl unlock scheduler",
		Args:    operands(1, 2),
		RunE: a.connected(func(ctx context.Context, args []string) (err error) {
			grant := client.Fence{Lock: args[0]}
			if len(args) == 2 {
				if grant, err = client.ParseFence(args[0] + ":" + args[1]); err != nil {
					return err
				}
			}
			ctx, cancel := context.WithTimeout(ctx, a.timeout)
			defer cancel()
			if err := a.client.ForceUnlock(ctx, grant); err != nil {
				return err
			}
			return a.print(struct {
				Name string `json:"name"`
			}{grant.Lock}, "released "+quote(grant.Lock))
		}),
	}
}
