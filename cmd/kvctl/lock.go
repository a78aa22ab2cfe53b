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
	"golang.org/x/sys/unix"

	"github.com/tidemark-kv/tidemark/client"
)

// killAfter is how long a command that has lost its lock gets to end by itself. The
// cluster keeps a lock for the max offset longer than its holder counts on.
const killAfter = 500 * time.Millisecond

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
				return withHint(usage("a lock's name comes first, then --, then the command"), "For example:\n%s", cmd.Example)
			}
			return nil
		},
		RunE: a.connected(func(ctx context.Context, args []string) error { return a.lock(ctx, f, args[0], args[1:]) }),
	}
	cmd.Flags().Var(&f.ttl, "ttl", "how long the lock outlives a holder that has died; at least 1s")
	cmd.Flags().DurationVar(&f.wait, "wait", 0, "exit 4 if the lock is not free within this time; by default, wait for ever")
	return cmd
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
	lock, err := a.client.Lock(waiting, name, append(options, client.PageTimeout(a.timeout))...)
	if stop(); err != nil {
		return err
	}
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = append(os.Environ(), "KV_FENCE="+lock.Fence.String()), a.in, a.out, a.err
	err = a.supervise(lock.Context(), cmd, signals)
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

// supervise runs a command in a process group of its own, which gets the signals, and
// is stopped when ctx ends.
func (a *app) supervise(ctx context.Context, cmd *exec.Cmd, signals <-chan os.Signal) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	// Only the terminal's foreground group may read from it.
	if group, err := unix.IoctlGetInt(0, unix.TIOCGPGRP); a.inTerminal && err == nil && group == syscall.Getpgrp() {
		cmd.SysProcAttr.Foreground = true
		defer func() {
			signal.Ignore(syscall.SIGTTOU)
			_ = unix.IoctlSetPointerInt(0, unix.TIOCSPGRP, group) // the terminal may have gone
		}()
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	send := func(s syscall.Signal) { _ = syscall.Kill(-cmd.Process.Pid, s) } // the group may have ended
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case s := <-signals:
			send(s.(syscall.Signal))
		case <-ctx.Done():
			send(syscall.SIGTERM)
			defer send(syscall.SIGKILL) // also what outlives the command itself
			select {
			case <-ended:
			case <-time.After(killAfter):
			}
			return nil
		case err := <-ended:
			exit, ok := errors.AsType[*exec.ExitError](err)
			if !ok {
				return err
			}
			if status := exit.Sys().(syscall.WaitStatus); status.Signaled() {
				return exitStatus(128 + status.Signal())
			}
			return exitStatus(exit.ExitCode())
		}
	}
}
