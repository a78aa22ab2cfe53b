package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
)

type revertFlags struct {
	keys        spanFlags
	write       writeFlags
	to, since   timeFlag
	dryRun, yes bool
}

func (a *app) revertCommand() *cobra.Command {
	var f revertFlags
	cmd := &cobra.Command{
		Use:   "revert KEY | KEY --prefix | START END",
		Short: "Make keys as they were at an earlier time",
		Long: `Make keys as they were at an earlier time, in one transaction. History is kept, so a revert
can be reverted. A value whose expiry has passed since is not restored.`,
		Example: `  kvctl revert config/ --prefix --to -10m --dry-run
  kvctl revert config/ --prefix --to -10m`,
		RunE: a.connected(func(ctx context.Context, args []string) error { return a.revert(ctx, f, args) }),
	}
	f.keys.register(cmd)
	f.write.register(cmd)
	cmd.Flags().Var(&f.to, "to", "the time to go back to")
	cmd.Flags().Var(&f.since, "if-unchanged-since", "exit 4 if any of the keys has changed after this time")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "show what would change, as diff does, and write nothing")
	cmd.Flags().BoolVar(&f.yes, "yes", false, "revert the whole key space without asking")
	return cmd
}

func (a *app) revert(ctx context.Context, f revertFlags, args []string) error {
	span, _, err := f.keys.span(args)
	if err != nil {
		return err
	}
	to, err := a.required(ctx, "to", f.to)
	if err != nil {
		return err
	}
	if f.dryRun {
		return a.previewRevert(ctx, span, to, f.since)
	}
	if everything(span) && !f.yes {
		if err := a.confirm("revert every key"); err != nil {
			return err
		}
	}
	options, err := a.withTime(ctx, f.write.options(), client.IfUnchangedSince, f.since)
	if err != nil {
		return err
	}
	result, err := a.write(ctx, f.write, 0, func(ctx context.Context) (client.WriteResult, error) {
		return a.client.Revert(ctx, span, to, options...)
	})
	if err != nil {
		return err
	}
	if result.Value == 0 {
		a.suggestPrefix(span)
	}
	return a.print(struct {
		writeResultJSON
		Changed int64 `json:"changed"`
	}{newWriteResultJSON(result), result.Value}, fmt.Sprintf("reverted %s at %v", plural(int(result.Value), "key"), result.Timestamp))
}

func (a *app) previewRevert(ctx context.Context, span client.Span, to hlc.Timestamp, since timeFlag) error {
	now, err := a.now(ctx)
	if err != nil {
		return err
	}
	if since.given() {
		options, err := a.withTime(ctx, []client.Option{client.Limit(1), client.PageTimeout(a.timeout)}, client.From, since)
		if err != nil {
			return err
		}
		for v, err := range a.client.History(ctx, span, options...) {
			return cmp.Or(err, fmt.Errorf("%w: %s has changed since %s", client.ErrConditionFailed, quote(v.Key), since.text))
		}
	}
	err = a.eachChange(ctx, span, to, []client.Option{client.To(max(now, to))}, func(c client.Change) error {
		if c.Before, c.After = c.After, c.Before; c.After != nil && c.After.Expires != 0 && c.After.Expires <= now {
			c.After = nil
		}
		if c.Before == nil && c.After == nil {
			return nil
		}
		return a.printChange(c)
	})
	if err == nil && a.format == textFormat && a.errTerminal {
		err = a.stdout.Flush()
		a.diagnose(nil, "Nothing was written. To do exactly this:\n  "+
			a.commandLine([]string{"dry-run", "to", "if-unchanged-since"}, "--to="+to.String(), "--if-unchanged-since="+now.String()))
	}
	return err
}
