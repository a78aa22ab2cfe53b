package e2e

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/tidemark-kv/tidemark/client"
)

func TestAHolderThatWasStoppedPastItsLeaseLosesNoUpdate(t *testing.T) {
	t.Parallel()
	n := startCluster(t, 3).leader()
	n.kvctl("", "put", "count", "0")
	// The job reads the counter, and writes it back once it is given a line.
	const job = `n=$("$@" get count); echo "read $n"; read -r _; "$@" put count $((n + 1)) --fence "$KV_FENCE"; echo "put exited $?"`
	cmd := n.kvctlCommand(append([]string{"lock", "job", "--ttl", "1s", "--", "sh", "-c", job, "sh"}, n.kvctlCommand().Args...)...)
	goOn, err := cmd.StdinPipe()
	must(t, err)
	first := startProcess(t, "holder", cmd, true)
	printed := func(text string) {
		eventually(t, "the job has printed "+text, func(context.Context) error {
			if !strings.Contains(first.log(), text) {
				return fmt.Errorf("it has printed %q", first.log())
			}
			return nil
		})
	}
	printed("read 0")
	first.signal(syscall.SIGSTOP)

	ctx := within(t, patience)
	second, err := n.client.Lock(ctx, "job")
	must(t, err)
	increment := func() {
		_, err := n.client.Increment(ctx, "count", 1, client.Fenced(second.Fence))
		must(t, err)
	}
	increment()
	increment()
	_, err = fmt.Fprintln(goOn)
	must(t, err)
	printed("put exited 4")
	if first.signal(syscall.SIGCONT); first.wait() != 4 {
		t.Errorf("it did not exit 4:\n%s", first.log())
	}
	printed("lost the lock")
	increment() // so the first has neither renewed nor released
	n.wantValue("count", 3)
	must(t, second.Unlock(ctx))
}
