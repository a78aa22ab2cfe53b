package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidemark-kv/tidemark/client"
)

type lockFlags struct {
	ttl  lifeFlag
	wait time.Duration
}

func (a *app) lockCommand() *cobra.Command {
	f := lockFlags{ttl: lifeFlag(10 * time.Second)}
	cmd := &cobra.Command{
		Use:   "lock NAME -- COMMAND ...",
		Short: "Run a command while holding a lock",
		Long: `Wait for a lock, in order of arrival, run a command while renewing it, and exit as the
command does. If the lock is lost, stop the command's process group and exit 4.

A command that was paused may not have heard yet. It gets KV_FENCE=NAME:TOKEN, and a write
with --fence "$KV_FENCE" is refused once the grant has ended. TOKEN grows with each grant.`,
		Example: `  kvctl lock backup -- ./backup.sh
  kvctl lock jobs --wait 0 -- sh -c 'kvctl incr jobs/runs --fence "$KV_FENCE"'`,
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() != 1 || len(args) < 2 {
				return lockUsage(cmd, "the command is missing")
			}
			return nil
		},
		RunE: a.connected(func(ctx context.Context, args []string) error { return a.lock(ctx, f, args[0], args[1:]) }),
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return lockUsage(cmd, err.Error()) })
	cmd.Flags().Var(&f.ttl, "ttl", "how long the lock outlives a holder that has died; at least 1s")
	cmd.Flags().DurationVar(&f.wait, "wait", 0, "exit 4 if the lock is not free within this time; by default, wait for ever")
	return cmd
}

func lockUsage(cmd *cobra.Command, problem string) error {
	return withHint(usage("%s", problem), "The lock's name comes first, then --, then the command:\n%s", cmd.Example)
}

func (a *app) lock(ctx context.Context, f lockFlags, name string, command []string) error {
	cmd := exec.Command(command[0], command[1:]...)
	if _, err := exec.LookPath(command[0]); err != nil {
		return usageError{err}
	}
	options := addIf(f.ttl.addTo(nil), a.cmd.Flags().Changed("wait"), client.MaxWait(f.wait))
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer signal.Stop(signals)
	waiting, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	notice := time.AfterFunc(time.Second, func() {
		if a.errTerminal && a.format == textFormat {
			a.diagnose(nil, fmt.Sprintf("Waiting for the lock %s; 'kvctl locks' shows its holder.", quote(name)))
		}
	})
	lock, err := a.client.Lock(waiting, name, append(options, client.PageTimeout(a.timeout))...)
	interrupted := waiting.Err() != nil && ctx.Err() == nil
	stop()
	if notice.Stop(); err != nil && interrupted {
		return killedBy((<-signals).(syscall.Signal))
	} else if err != nil {
		return err
	}
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = append(os.Environ(), "KV_FENCE="+lock.Fence.String()), a.in, a.out, a.err
	// The lock counts as lost with that much of its TTL left.
	err = a.supervise(lock.Context(), cmd, signals, time.Duration(f.ttl)/20)
	if lost := context.Cause(lock.Context()); lost != nil {
		return fmt.Errorf("lost the lock %s, and stopped the command: %w", quote(name), lost)
	}
	ctx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	if unlockErr := lock.Unlock(ctx); errors.Is(unlockErr, client.ErrFenced) {
		return fmt.Errorf("lost the lock %s while the command ran: %w", quote(name), unlockErr)
	} else if unlockErr != nil {
		a.report(fmt.Errorf("could not release the lock, which will expire: %w", unlockErr))
	}
	return err
}
