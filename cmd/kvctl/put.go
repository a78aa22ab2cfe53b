package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

type putFlags struct {
	keys               keyFlags
	write              writeFlags
	at, ifVersion      timeFlag
	backfill, ifAbsent bool
	ttl                lifeFlag
}

func (a *app) putCommand() *cobra.Command {
	var f putFlags
	cmd := &cobra.Command{
		Use:   "put KEY [VALUE]",
		Short: "Write a key, and print its timestamp",
		Long:  "Write a key, and print its timestamp. Without VALUE, store standard input, byte for byte.",
		Example: `  kvctl put colour red
  kvctl put logo < logo.png
  kvctl put owner ada --if-absent
  kvctl put sessions/4f2a ada --ttl 30m
  kvctl put price 12 --at +5s
  kvctl put price 10 --at -1h --backfill
  kvctl put -- options -verbose`,
		Args: operands(1, 2),
		RunE: a.connected(func(ctx context.Context, args []string) error { return a.put(ctx, f, args) }),
	}
	f.keys.register(cmd)
	f.write.register(cmd)
	cmd.Flags().Var(&f.at, "at", "write at exactly this time, up to a minute ahead")
	cmd.Flags().BoolVar(&f.backfill, "backfill", false, "allow --at to be in the past, which changes history")
	cmd.Flags().Var(&f.ttl, "ttl", "have the value expire after this long; a put without it clears an expiry")
	cmd.Flags().BoolVar(&f.ifAbsent, "if-absent", false, "write only if the key has no value")
	cmd.Flags().Var(&f.ifVersion, "if-version", "write only if the key's value has this timestamp")
	return cmd
}

func (a *app) put(ctx context.Context, f putFlags, args []string) error {
	if f.backfill && !f.at.given() {
		return usage("--backfill needs --at TIME")
	}
	key, err := f.keys.key(args[0])
	if err != nil {
		return err
	}
	value, err := a.putValue(args)
	if err != nil {
		return err
	}
	options, err := a.withTime(ctx, addIf(f.ttl.addTo(f.write.options()), f.ifAbsent, client.IfAbsent()), client.IfVersion, f.ifVersion)
	if err != nil {
		return err
	}
	var ahead time.Duration
	if f.at.given() && !f.at.expr.IsNow() {
		now, err := a.now(ctx)
		if err != nil {
			return err
		}
		at, err := a.resolve(ctx, f.at)
		if err != nil {
			return err
		}
		ahead, options = at.Sub(now), addIf(append(options, client.At(at)), f.backfill, client.Backfill())
	}
	result, err := a.write(ctx, f.write, min(max(ahead, 0), kvpb.MaxAhead), func(ctx context.Context) (client.WriteResult, error) {
		return a.client.Put(ctx, key, value, options...)
	})
	if errors.Is(err, client.ErrTimestampRefused) {
		return a.suggestPut(err, f.backfill)
	} else if err != nil {
		return err
	}
	return a.print(newWriteResultJSON(result), result.Timestamp.String())
}

func (a *app) putValue(args []string) ([]byte, error) {
	if len(args) == 2 {
		return []byte(args[1]), nil
	}
	if a.inTerminal && a.format == textFormat {
		a.diagnose(nil, "Reading the value from the terminal; end it with Ctrl-D.")
	}
	value, err := io.ReadAll(io.LimitReader(a.in, kvpb.MaxValueBytes+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading the value: %w", err)
	case len(value) > kvpb.MaxValueBytes:
		return nil, usage("the value on standard input is over the limit of %d bytes (%d MiB)", kvpb.MaxValueBytes, kvpb.MaxValueBytes>>20)
	case len(value) == 0:
		return nil, withHint(usage("no VALUE was given, and standard input is empty"), "To store an empty value: kvctl put %s ''", shellQuote(args[0]))
	}
	return value, nil
}

// suggestPut adds a command that would work to the refusal of a put's time.
func (a *app) suggestPut(refusal error, backfill bool) error {
	// A refusal may be recorded under its request ID, so a new try goes without.
	advised := withHint(refusal, "To write it now:\n  %s", a.commandLine([]string{"at", "backfill", "request-id"}))
	// Only the node knows whether a backfill would be accepted.
	if backfill || !strings.Contains(refusal.Error(), "backfill") {
		return advised
	}
	return withHint(advised, "To write into the past, within the retention, and change what reads of it return:\n  %s",
		a.commandLine([]string{"request-id"}, "--backfill"))
}
