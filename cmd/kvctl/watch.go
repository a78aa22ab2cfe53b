package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
)

// progressInterval is that of --progress.
const progressInterval = 500 * time.Millisecond

type watchFlags struct {
	keys              spanFlags
	from              timeFlag
	initial, progress bool
}

func (a *app) watchCommand() *cobra.Command {
	var f watchFlags
	cmd := &cobra.Command{
		Use:   "watch KEY | KEY --prefix | START END",
		Short: "Print every change as it happens, in timestamp order",
		Long: `Print every change as it happens, in timestamp order, until interrupted. The changes of a
transaction share a timestamp. The watch carries on when nodes fail.

To resume without a gap, give --from the timestamp of the last line that has "last": true.`,
		Example: `  kvctl watch config/ --prefix
  kvctl watch config/ --prefix --initial
  kvctl watch colour --from -1h -w json --progress`,
		RunE: a.connected(func(ctx context.Context, args []string) error { return a.watch(ctx, f, args) }),
	}
	f.keys.register(cmd)
	cmd.Flags().Var(&f.from, "from", "begin with the changes after this time")
	cmd.Flags().BoolVar(&f.initial, "initial", false, "first print the keys as they are at the start")
	cmd.Flags().BoolVar(&f.progress, "progress", false, "while nothing changes, print how far the watch has got")
	return cmd
}

func (a *app) watch(ctx context.Context, f watchFlags, args []string) error {
	span, _, err := f.keys.span(args)
	if err != nil {
		return err
	}
	options := addIf([]client.Option{client.PageTimeout(a.timeout)}, f.initial, client.Initial())
	if options, err = a.withTime(ctx, addIf(options, f.progress, client.Progress(progressInterval)), client.From, f.from); err != nil {
		return err
	}
	for e, err := range a.client.Watch(ctx, span, options...) {
		if err == nil {
			err = a.printEvent(e)
		}
		if err == nil && e.Last {
			err = a.stdout.Flush()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *app) printEvent(e client.Event) error {
	fields := []string{e.Timestamp.String(), string(e.Type)}
	var pair pairJSON
	if e.Type != client.EventProgress {
		pair, fields = newPairJSON(e.Key, e.Value, e.Type == client.EventPut), append(fields, quote(e.Key))
	}
	if a.format == jsonFormat {
		if e.Version == e.Timestamp || e.BackfilledTo != 0 {
			e.Version = 0
		}
		return a.printJSON(struct {
			Type client.EventType `json:"type"`
			itemJSON
			Version      hlc.Timestamp `json:"version,omitempty"`
			BackfilledTo hlc.Timestamp `json:"backfilled_to,omitempty"`
			Superseded   bool          `json:"superseded,omitempty"`
			Last         bool          `json:"last,omitempty"`
		}{e.Type, itemJSON{pair, e.Timestamp, e.Expires}, e.Version, e.BackfilledTo, e.Superseded, e.Last})
	}
	if e.Type == client.EventPut {
		fields = append(fields, quote(string(e.Value)))
	}
	if e.BackfilledTo != 0 {
		fields = append(fields, "backfilled to "+e.BackfilledTo.String())
	}
	if e.Superseded {
		fields = append(fields, "not current")
	}
	return a.printLine(fields...)
}
