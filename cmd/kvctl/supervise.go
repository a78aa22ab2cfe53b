package main

import (
	"context"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func killedBy(s syscall.Signal) error { return exitStatus(128 + s) }

// inForeground reports whether a process group is the one that may read the terminal.
func inForeground(group int) bool {
	current, err := unix.IoctlGetInt(0, unix.TIOCGPGRP)
	return err == nil && current == group
}

// passTerminal moves the terminal from one process group, if that has it, to another.
func passTerminal(from, to int) {
	if inForeground(from) {
		signal.Ignore(syscall.SIGTTOU)
		_ = unix.IoctlSetPointerInt(0, unix.TIOCSPGRP, to) // the terminal may have gone
	}
}

// supervise runs a command in a process group of its own, which gets the signals and
// the terminal, and is stopped when ctx ends: with SIGTERM, and SIGKILL after killAfter.
func (a *app) supervise(ctx context.Context, cmd *exec.Cmd, signals <-chan os.Signal, killAfter time.Duration) error {
	own := syscall.Getpgrp()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Foreground: a.inTerminal && inForeground(own)}
	if err := cmd.Start(); err != nil {
		return err
	}
	child := cmd.Process.Pid
	defer passTerminal(child, own)
	send := func(s syscall.Signal) { _ = syscall.Kill(-child, s) } // the group may have ended
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	ended := make(chan syscall.WaitStatus, 1)
	go func() {
		var status syscall.WaitStatus
		for {
			_, err := syscall.Wait4(child, &status, syscall.WUNTRACED, nil)
			if err != syscall.EINTR && !status.Stopped() {
				break
			}
			if err == nil && inForeground(child) { // Ctrl-Z is for kvctl too, which must not renew meanwhile
				passTerminal(child, own)
				_ = syscall.Kill(-own, syscall.SIGTSTP) // its own group exists
			}
		}
		_ = cmd.Wait() // for its output; the status has been taken
		ended <- status
	}()
	for {
		select {
		case <-continued:
			passTerminal(own, child)
			send(syscall.SIGCONT)
		case s := <-signals:
			send(s.(syscall.Signal))
			send(syscall.SIGCONT)
		case <-ctx.Done():
			send(syscall.SIGTERM)
			defer send(syscall.SIGKILL) // also what outlives the command itself
			select {
			case <-ended:
			case <-time.After(killAfter):
			}
			return nil
		case status := <-ended:
			if status.Signaled() {
				return killedBy(status.Signal())
			}
			return exitStatus(status.ExitStatus())
		}
	}
}
