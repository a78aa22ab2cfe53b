package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/tidemark-kv/tidemark/client"
)

type exportFlags struct {
	keys    spanFlags
	at      timeFlag
	history bool
}

func (a *app) exportCommand() *cobra.Command {
	var f exportFlags
	cmd := &cobra.Command{
		Use:   "export KEY | KEY --prefix | START END",
		Short: "Print a span as JSON Lines, which import reads",
		Example: `  kvctl export '' --prefix > all.jsonl
  kvctl export users/ --prefix --at -1h
  kvctl export users/ --prefix --history > users.jsonl`,
		RunE: a.connected(func(ctx context.Context, args []string) error { return a.export(ctx, f, args) }),
	}
	f.keys.register(cmd)
	cmd.Flags().Var(&f.at, "at", "export as of this time")
	cmd.Flags().BoolVar(&f.history, "history", false, "export every version and deletion, for import --backfill")
	return cmd
}

func (a *app) export(ctx context.Context, f exportFlags, args []string) error {
	span, _, err := f.keys.span(args)
	if err != nil {
		return err
	}
	// A bar would garble lines that go to the same terminal.
	bar := a.progress("exporting", unknownSize, !a.outTerminal)
	defer bar.close()
	show := func(v client.Version) error {
		bar.add(len(v.Key) + len(v.Value))
		return a.printVersionJSON(v)
	}
	return a.readAt(ctx, f.at, nil, func(options []client.Option) error {
		if f.history {
			return a.stream(ctx, a.client.History, span, options, a.saveRead, show)
		}
		return a.stream(ctx, a.client.Scan, span, options, a.saveRead, func(item client.Item) error {
			return show(client.Version{Key: item.Key, Value: item.Value, Timestamp: item.Timestamp, Expires: item.Expires})
		})
	})
}
