package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/tidemark-kv/tidemark/hlc"

	"github.com/spf13/cobra"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// limitFlag is the value of --limit, or 0 if that was not given.
type limitFlag int

func (l *limitFlag) register(cmd *cobra.Command) { cmd.Flags().Var(l, "limit", "stop after N results") }

func (l *limitFlag) String() string { return strconv.Itoa(int(*l)) }
func (l *limitFlag) Type() string   { return "N" }

func (l *limitFlag) Set(s string) error {
	n, err := strconv.Atoi(s)
	if err != nil || n < 1 {
		return errors.New("a limit is a whole number from 1 up; leave it out for no limit")
	}
	*l = limitFlag(n)
	return nil
}

func (l *limitFlag) addTo(options []client.Option) []client.Option {
	return addIf(options, *l > 0, client.Limit(int(*l)))
}

func addIf(options []client.Option, wanted bool, option client.Option) []client.Option {
	if wanted {
		return append(options, option)
	}
	return options
}

// readAt calls read with the options, and with at if that was given. A time in
// the near future is waited for, outside the timeout.
func (a *app) readAt(ctx context.Context, at timeFlag, options []client.Option, read func([]client.Option) error) error {
	if !at.given() {
		return read(options)
	}
	ts, err := a.resolve(ctx, at)
	if err != nil {
		return err
	}
	options = append(options, client.At(ts))
	// A read of the past needs no clock, so the time is asked for only on a refusal.
	if err = read(options); !errors.Is(err, client.ErrTimestampRefused) {
		return err
	}
	now, nowErr := a.timed(ctx, a.client.Now)
	if wait := ts.Sub(now); nowErr == nil && wait > 0 && wait <= kvpb.MaxAhead {
		if err = rpc.Sleep(ctx, wait); err == nil {
			err = read(options)
		}
	}
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Oldest != 0 {
		return withHint(err, "To read the oldest that is left:\n  %s", a.commandLine([]string{"at"}, "--at="+refusal.Oldest.String()))
	}
	if errors.Is(err, client.ErrTimestampRefused) {
		return withHint(err, "To read the present instead:\n  %s", a.commandLine([]string{"at"}))
	}
	return err
}

// paged is [client.Client.Scan] or [client.Client.History].
type paged[T any] func(context.Context, client.Span, ...client.Option) iter.Seq2[T, error]

// stream prints each result of a read. Before the first, or at the end if there
// is none, it passes how the read was served to served.
func (a *app) stream[T any](
	ctx context.Context, read paged[T], span client.Span, options []client.Option,
	served func(client.ReadInfo) error, show func(T) error,
) error {
	var info client.ReadInfo
	empty := true
	for result, err := range read(ctx, span, append(options, client.PageTimeout(a.timeout), client.Info(&info))...) {
		if err == nil && empty {
			empty, err = false, served(info)
		}
		if err == nil {
			err = show(result)
		}
		if err != nil {
			return err
		}
	}
	if info.Collected != 0 {
		a.diagnose(struct {
			Collected hlc.Timestamp `json:"collected"`
		}{info.Collected}, fmt.Sprintf("The history is cut short: what was replaced or deleted by %v has been collected.", info.Collected))
	}
	if empty {
		a.suggestPrefix(span)
		return served(info)
	}
	return nil
}

// suggestPrefix follows an empty result, if a key that looks like a prefix was taken as one key.
func (a *app) suggestPrefix(span client.Span) {
	if span == client.Key(span.Start) && strings.HasSuffix(span.Start, "/") && a.format == textFormat {
		a.diagnose(nil, fmt.Sprintf("That was for the one key %s. For every key that begins with it, add --prefix.", quote(span.Start)))
	}
}

// saveRead makes the session file cover a read.
func (a *app) saveRead(info client.ReadInfo) error { return a.session.save(info.Token) }
