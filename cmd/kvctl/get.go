package main

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidemark-kv/tidemark/client"
)

// getter is the get command's flags and behaviour.
type getter struct {
	*app
	keys         spanFlags
	at           timeFlag
	limit        limitFlag
	maxStaleness time.Duration

	localOnly, strict, reverse, keysOnly, count, explain bool
}

func (a *app) getCommand() *cobra.Command {
	g := &getter{app: a}
	cmd := &cobra.Command{
		Use:   "get KEY | KEY --prefix | START END",
		Short: "Read a key or a span",
		Long: `Read a key or a span. A key prints its value alone, byte for byte. A span prints a key,
a tab and its value on each line, quoted where needed.`,
		Example: `  kvctl get colour
  kvctl get colour --at -5m
  kvctl get users/ --prefix --limit 10
  kvctl get a m --count
  kvctl get colour --max-staleness 1s --explain`,
		RunE: a.connected(g.run),
	}
	g.keys.register(cmd)
	g.limit.register(cmd)
	flags := cmd.Flags()
	flags.Var(&g.at, "at", "read as of this time; any replica may answer")
	flags.DurationVar(&g.maxStaleness, "max-staleness", 0, "let a replica answer with data at most this old")
	flags.BoolVar(&g.localOnly, "local-only", false, "exit 5 rather than have an endpoint ask another node for the data")
	flags.BoolVar(&g.strict, "strict", false, "have the leader confirm its lease with a majority first")
	flags.BoolVar(&g.reverse, "reverse", false, "list from the last key to the first")
	flags.BoolVar(&g.keysOnly, "keys-only", false, "leave out the values")
	flags.BoolVar(&g.count, "count", false, "print only the number of keys")
	flags.BoolVar(&g.explain, "explain", false, "tell, on standard error, how the read was served")
	return cmd
}

func (g *getter) run(ctx context.Context, args []string) error {
	span, single, err := g.keys.span(args)
	if err != nil {
		return err
	}
	bounded := g.cmd.Flags().Changed("max-staleness")
	if bounded && g.maxStaleness < time.Millisecond {
		return usage("--max-staleness must be at least 1ms; leave it out for a current read")
	}
	options := addIf(nil, bounded, client.MaxStaleness(g.maxStaleness))
	options = addIf(addIf(options, g.localOnly, client.LocalOnly()), g.strict, client.Strict())
	return g.readAt(ctx, g.at, options, func(options []client.Option) error {
		switch {
		case g.count:
			return g.printCount(ctx, span, g.limit.addTo(options))
		case single:
			return g.printKey(ctx, span.Start, options)
		}
		options = addIf(addIf(g.limit.addTo(options), g.reverse, client.Reverse()), g.keysOnly, client.KeysOnly())
		return g.stream(ctx, g.client.Scan, span, options, g.served, g.printItem)
	})
}

func (g *getter) served(info client.ReadInfo) error {
	if g.explain {
		g.explainRead(info)
	}
	return g.saveRead(info)
}

func (g *getter) printCount(ctx context.Context, span client.Span, options []client.Option) error {
	count, info, err := g.client.Count(ctx, span, append(options, client.PageTimeout(g.timeout))...)
	if err == nil {
		err = g.served(info)
	}
	if err != nil {
		return err
	}
	return g.print(struct {
		Count uint64 `json:"count"`
		readJSON
	}{count, newReadJSON(info)}, strconv.FormatUint(count, 10))
}

func (g *getter) printKey(ctx context.Context, key string, options []client.Option) error {
	ctx, cancel := context.WithTimeout(ctx, g.timeout)
	defer cancel()
	item, err := g.client.Get(ctx, key, options...)
	if errors.Is(err, client.ErrNotFound) {
		return errors.Join(missError{key, item.Read.Token}, g.served(item.Read))
	}
	if err == nil {
		err = g.served(item.Read)
	}
	if err != nil {
		return err
	}
	if g.format == jsonFormat || g.keysOnly {
		return g.printItem(item)
	}
	value := string(item.Value)
	if g.outTerminal {
		if !isText(strings.ReplaceAll(value, "\r\n", "\n"), "\n\t") {
			value = quote(value)
		}
		value += "\n"
	}
	_, err = g.stdout.WriteString(value)
	return err
}

func (g *getter) printItem(item client.Item) error {
	switch {
	case g.format == jsonFormat:
		return g.printJSON(struct {
			itemJSON
			readJSON
		}{itemJSON{newPairJSON(item.Key, item.Value, !g.keysOnly), item.Timestamp, item.Expires}, newReadJSON(item.Read)})
	case g.keysOnly:
		return g.printLine(quote(item.Key))
	}
	return g.printLine(quote(item.Key), quote(string(item.Value)))
}
