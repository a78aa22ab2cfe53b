package e2e

import (
	"context"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestTheDemosTourRunsAndItsDataIsDeleted(t *testing.T) {
	t.Parallel()
	address, temp := loopback(reservePorts(t).port(0)), t.TempDir()
	cmd := binary("kvnode", "demo", "--listen", address)
	cmd.Env = append(cmd.Env, "TMPDIR="+temp)
	// The tour is printed in pieces, so it is whole only when the demo has ended its
	// last one, which heals the first node.
	lastLine := fmt.Sprintf("\n  kvctl -e %s debug network\n", address)
	demo := startServer(t, "the demo", cmd)
	eventually(t, "the tour", func(context.Context) error {
		if !strings.Contains(demo.log(), lastLine) {
			return fmt.Errorf("it does not yet end in %q", lastLine)
		}
		return nil
	})
	wantEntries(t, temp, 1)

	_, tour, _ := strings.Cut(demo.log(), "Paste these")
	var script []string
	for line := range strings.SplitSeq(tour, "\n") {
		if strings.HasPrefix(line, "  ") {
			// By itself, sh -e overlooks a failure to the left of &&.
			script = append(script, line+" || exit")
		}
	}
	if len(script) == 0 || !strings.Contains(script[0], "export KVCTL_ENDPOINTS="+address) {
		t.Fatalf("the tour does not begin by naming its cluster: %q", script)
	}
	shell := command("sh", "-exc", strings.Join(script, "\n"))
	shell.Env = append(shell.Env, "PATH="+binDir+":"+os.Getenv("PATH"), "TMPDIR="+t.TempDir())
	wantExit(t, shell, 0, "clock-violation")
	t.Logf("ran %d lines", len(script))

	demo.stop(syscall.SIGINT)
	wantEntries(t, temp, 0)
}

func wantEntries(t *testing.T, dir string, want int) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	if err != nil || len(entries) != want {
		t.Fatalf("%s holds %v (error %v), want %d entries", dir, entries, err, want)
	}
}
