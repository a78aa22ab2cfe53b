package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
)

type historyFlags struct {
	keys     spanFlags
	from, to timeFlag
	limit    limitFlag
}

func (a *app) historyCommand() *cobra.Command {
	var f historyFlags
	cmd := &cobra.Command{
		Use:   "history KEY | KEY --prefix | START END",
		Short: "List versions by key, newest first, deletions included",
		Example: `  kvctl history colour
  kvctl history users/ --prefix --from -1h --to -5m`,
		RunE: a.connected(func(ctx context.Context, args []string) error { return a.history(ctx, f, args) }),
	}
	f.keys.register(cmd)
	f.limit.register(cmd)
	cmd.Flags().Var(&f.from, "from", "only versions after this time")
	cmd.Flags().Var(&f.to, "to", "only versions up to and including this time")
	return cmd
}

func (a *app) history(ctx context.Context, f historyFlags, args []string) error {
	span, _, err := f.keys.span(args)
	if err != nil {
		return err
	}
	options, err := a.withTime(ctx, f.limit.addTo(nil), client.From, f.from)
	if err != nil {
		return err
	}
	if options, err = a.withTime(ctx, options, client.To, f.to); err != nil {
		return err
	}
	return a.stream(ctx, a.client.History, span, options, a.saveRead, func(v client.Version) error {
		if a.format == jsonFormat {
			return a.printVersionJSON(v)
		}
		fields := []string{quote(v.Key), v.Timestamp.String(), "deleted"}
		if !v.Deleted {
			fields = append(fields[:2], "put", quote(string(v.Value)))
		}
		if v.Expires != 0 {
			fields = append(fields, "expires "+v.Expires.String())
		}
		if v.BackfilledAt != 0 {
			fields = append(fields, "backfilled at "+v.BackfilledAt.String())
		}
		return a.printLine(fields...)
	})
}

// printVersionJSON writes the line that import reads.
func (a *app) printVersionJSON(v client.Version) error {
	return a.printJSON(struct {
		pairJSON
		Timestamp    hlc.Timestamp `json:"ts"`
		Deleted      bool          `json:"deleted,omitempty"`
		Expires      hlc.Timestamp `json:"expires,omitempty"`
		BackfilledAt hlc.Timestamp `json:"backfilled_at,omitempty"`
	}{newPairJSON(v.Key, v.Value, !v.Deleted), v.Timestamp, v.Deleted, v.Expires, v.BackfilledAt})
}
