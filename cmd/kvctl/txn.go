package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidemark-kv/tidemark/client"
)

// script is the txn command's flags, and the transaction that is open.
type script struct {
	*app
	keys  keyFlags
	flags writeFlags
	begun int // transactions so far

	tx *client.Tx // nil between transactions
	// done holds the lines to run again after a conflict, until one has shown a value.
	done          []step
	shown, writes bool
	// earlier is the result of the same request ID's first run, if there was one.
	earlier *client.WriteResult
}

// step runs one line, and returns its answer. It has no cells if there is nothing to say in text.
type step func(context.Context) (row, error)

func (a *app) txnCommand() *cobra.Command {
	s := &script{app: a}
	cmd := &cobra.Command{
		Use:   "txn",
		Short: "Run a transaction: a script on standard input, or a prompt",
		Long: `Run a transaction: a script on standard input, or a prompt on a terminal. Each line
runs as it arrives, and nothing is written until commit.

` + statementHelp + `
Words are quoted as in a shell, and $'\xff' gives any byte. Blank lines and # comments
are skipped. A script without get or scan is run again after a conflict; one with them
exits 4, since what it showed is out of date.`,
		Example: `  kvctl txn <<'END'
  expect-absent users/ada
  put users/ada 'Ada Lovelace'
  incr users/count 1
  commit
  END`,
		Args: operands(0, 0),
		RunE: a.connected(s.run),
	}
	s.keys.register(cmd)
	s.flags.register(cmd)
	return cmd
}

func (s *script) run(ctx context.Context, _ []string) error {
	defer s.end(ctx)
	lines := bufio.NewScanner(withoutBOM(s.in))
	lines.Buffer(make([]byte, 64<<10), maxLineBytes)
	if s.inTerminal && s.format == textFormat {
		s.diagnose(nil, "Nothing is written until commit. Leave with exit, or Ctrl-D.")
	}
	for number := 1; ; number++ {
		if s.inTerminal {
			_, _ = fmt.Fprint(s.err, "txn> ") // there is nowhere to report a failure to
		}
		if !lines.Scan() {
			if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
				return usage("line %d: it is over the limit of %d bytes", number, maxLineBytes)
			} else if err != nil {
				return usage("line %d: %w", number, err)
			}
			break
		}
		if word := strings.TrimSpace(lines.Text()); s.inTerminal && (word == "exit" || word == "quit") {
			break
		}
		err := errors.Join(s.runLine(ctx, lines.Text()), s.stdout.Flush())
		if err != nil && !s.inTerminal {
			return fmt.Errorf("line %d: %w", number, err)
		} else if err != nil {
			s.report(err)
		}
	}
	if s.writes {
		return withHint(usage("the input ended before commit, so nothing was written"), "End the script with a line that says commit.")
	}
	return nil
}

func (s *script) runLine(ctx context.Context, line string) error {
	words, err := splitWords(line)
	if err != nil || len(words) == 0 {
		return err
	}
	do, err := s.parse(ctx, words[0], words[1:])
	if err != nil {
		return err // a typing error leaves the transaction open
	}
	answer, err := s.runStep(ctx, do)
	switch {
	case err != nil:
		if s.end(ctx); s.inTerminal && !errors.Is(err, client.ErrUnknownOutcome) {
			return withHint(err, "The transaction has ended. The next line begins another.")
		}
		return err
	case words[0] == "commit" || words[0] == "abort":
		s.end(ctx)
	}
	if s.format == jsonFormat {
		return s.printJSON(answer.object)
	}
	for _, line := range answer.cells {
		err = errors.Join(err, s.printLine(line))
	}
	return err
}

// runStep runs a line and, after a conflict that nobody can have seen, all before it again.
func (s *script) runStep(ctx context.Context, do step) (answer row, err error) {
	if s.tx == nil {
		if err := s.open(ctx); err != nil {
			return answer, err
		}
	}
	s.done = append(s.done, do)
	answer, err = do(ctx)
	for giveUp := time.Now().Add(s.timeout); errors.Is(err, client.ErrConflict) && !s.shown && time.Now().Before(giveUp); {
		s.tx, err = s.tx.Retry(), nil
		for i := 0; i < len(s.done) && err == nil; i++ {
			answer, err = s.done[i](ctx)
		}
	}
	if s.shown {
		s.done = nil
	}
	return answer, err
}

func (s *script) open(ctx context.Context) error {
	flags := s.flags
	if s.begun++; s.begun > 1 && flags.requestID != "" {
		flags.requestID += fmt.Sprint("#", s.begun)
	}
	s.tx = s.client.Begin(flags.options()...)
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	result, found, err := s.tx.Earlier(ctx)
	if found {
		s.earlier = &result
	}
	return err
}

func (s *script) end(ctx context.Context) {
	if s.tx != nil {
		s.tx.Abort(ctx)
	}
	s.tx, s.done, s.shown, s.writes, s.earlier = nil, nil, false, false, nil
}
