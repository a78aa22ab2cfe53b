package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tidemark-kv/tidemark/client"
)

type delFlags struct {
	keys      spanFlags
	write     writeFlags
	ifVersion timeFlag
	yes       bool
}

func (a *app) delCommand() *cobra.Command {
	var f delFlags
	cmd := &cobra.Command{
		Use:   "del KEY | KEY --prefix | START END",
		Short: "Delete a key or a span, and print how many keys had a value",
		Long:  "Delete a key or a span, and print how many keys had a value. Their history stays readable.",
		Example: `  kvctl del colour
  kvctl del sessions/ --prefix
  kvctl del colour --if-version 2027-01-02T15:04:05.123Z/7`,
		RunE: a.connected(func(ctx context.Context, args []string) error { return a.del(ctx, f, args) }),
	}
	f.keys.register(cmd)
	f.write.register(cmd)
	cmd.Flags().Var(&f.ifVersion, "if-version", "delete only if the key's value has this timestamp")
	cmd.Flags().BoolVar(&f.yes, "yes", false, "delete the whole key space without asking")
	return cmd
}

func (a *app) del(ctx context.Context, f delFlags, args []string) error {
	span, single, err := f.keys.span(args)
	if err != nil {
		return err
	}
	if !single && f.ifVersion.given() {
		return usage("--if-version needs a single key, not a span")
	}
	if everything(span) && !f.yes {
		if err := a.confirm("delete every key"); err != nil {
			return err
		}
	}
	options, err := a.withTime(ctx, f.write.options(), client.IfVersion, f.ifVersion)
	if err != nil {
		return err
	}
	result, err := a.write(ctx, f.write, 0, func(ctx context.Context) (client.WriteResult, error) {
		if single {
			return a.client.Delete(ctx, span.Start, options...)
		}
		return a.client.DeleteSpan(ctx, span, options...)
	})
	if err != nil {
		return err
	}
	return a.print(struct {
		writeResultJSON
		Deleted uint64 `json:"deleted"`
	}{newWriteResultJSON(result), result.Deleted}, strconv.FormatUint(result.Deleted, 10))
}

// everything reports whether a span holds every key. None is empty, so none sorts before a zero byte.
func everything(span client.Span) bool { return span.Start <= "\x00" && span.End == "" }

// confirm asks on a terminal whether to do something drastic, and elsewhere refuses.
func (a *app) confirm(action string) error {
	if !a.inTerminal || !a.errTerminal {
		return withHint(usage("this would %s, so it needs --yes", action), "To go ahead:\n  %s", a.commandLine(nil, "--yes"))
	}
	if _, err := fmt.Fprintf(a.err, "This will %s. Go ahead? [y/N] ", action); err != nil {
		return err
	}
	answer, _ := bufio.NewReader(a.in).ReadString('\n') // no answer is a no
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("cancelled; nothing was changed")
	}
	return nil
}
