// Kvctl reads, writes and operates a Tidemark cluster from the command line.
package main

import (
	"bufio"
	"context"
	"io"
	"os"

	"golang.org/x/term"
)

func main() {
	os.Exit(run(context.Background(), os.Args[1:], streams{
		in: os.Stdin, out: os.Stdout, err: os.Stderr,
		inTerminal: isTerminal(os.Stdin), outTerminal: isTerminal(os.Stdout), errTerminal: isTerminal(os.Stderr),
	}))
}

// streams are the standard streams, and which of them are terminals.
type streams struct {
	in       io.Reader
	out, err io.Writer

	inTerminal, outTerminal, errTerminal bool
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// run runs one command line, and returns its exit code.
func run(ctx context.Context, args []string, std streams) int {
	a := &app{streams: std, stdout: bufio.NewWriterSize(std.out, 64<<10)}
	err := a.execute(ctx, args)
	// The buffer keeps its first error, so this catches any failed write.
	if flushErr := a.stdout.Flush(); err == nil {
		err = flushErr
	}
	if err != nil {
		return a.report(err)
	}
	return 0
}
