package main

import (
	"context"
	"iter"

	"github.com/spf13/cobra"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
)

func (a *app) diffCommand() *cobra.Command {
	var keys spanFlags
	var from, to timeFlag
	cmd := &cobra.Command{
		Use:   "diff KEY | KEY --prefix | START END",
		Short: "Show how keys differ between two times",
		Long:  "Show how keys differ between two times: - for a value at --from, and + for one at --to, or now.",
		Example: `  kvctl diff config/ --prefix --from -1h
  kvctl diff config/ --prefix --from -2h --to -1h`,
		RunE: a.connected(func(ctx context.Context, args []string) error {
			span, _, err := keys.span(args)
			if err != nil {
				return err
			}
			ts, err := a.required(ctx, "from", from)
			if err != nil {
				return err
			}
			options, err := a.withTime(ctx, nil, client.To, to)
			if err != nil {
				return err
			}
			return a.eachChange(ctx, span, ts, options, a.printChange)
		}),
	}
	keys.register(cmd)
	cmd.Flags().Var(&from, "from", "the earlier time")
	cmd.Flags().Var(&to, "to", "the later time; by default, now")
	return cmd
}

func (a *app) eachChange(ctx context.Context, span client.Span, from hlc.Timestamp, options []client.Option, show func(client.Change) error) error {
	diff := func(ctx context.Context, span client.Span, options ...client.Option) iter.Seq2[client.Change, error] {
		return a.client.Diff(ctx, span, from, options...)
	}
	return a.stream(ctx, diff, span, options, a.saveRead, show)
}

func (a *app) printChange(c client.Change) (err error) {
	object := struct {
		Type string `json:"type"`
		pairJSON
		Before *itemJSON `json:"before,omitempty"`
		After  *itemJSON `json:"after,omitempty"`
	}{Type: "changed", pairJSON: newPairJSON(c.Key, nil, false)}
	side := func(sign string, item *client.Item, without string) *itemJSON {
		if item == nil {
			object.Type = without
			return nil
		}
		if fields := []string{sign + " " + quote(c.Key), quote(string(item.Value))}; a.format == textFormat {
			if item.Expires != 0 {
				fields = append(fields, "expires "+item.Expires.String())
			}
			err = a.printLine(fields...)
		}
		side := &itemJSON{Timestamp: item.Timestamp, Expires: item.Expires}
		side.Value, side.ValueBase64 = textOrBase64(string(item.Value))
		return side
	}
	if object.Before, object.After = side("-", c.Before, "added"), side("+", c.After, "deleted"); a.format == jsonFormat {
		return a.printJSON(object)
	}
	return err
}
