package main

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"syscall"
)

// logTail is how many bytes of its log explain a server's death.
const logTail = 4096

// node is one server process.
type node struct {
	name      string
	dir       string
	firstPort int

	pid    int
	cancel context.CancelFunc
	exited chan struct{}
}

func (n *node) address(role portRole) string { return loopback(n.firstPort + int(role)) }

func (n *node) url(role portRole) string { return "http://" + n.address(role) }

// start runs the server until ctx ends or it is killed. Any other exit goes to died.
func (n *node) start(ctx context.Context, binary string, args []string, died func(error)) error {
	ctx, n.cancel = context.WithCancel(ctx)
	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Stdout, cmd.Stderr = &output, &output
	// Its own group keeps Ctrl-C from it, and the signal ends it if the benchmark crashes.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return err
	}
	n.pid, n.exited = cmd.Process.Pid, make(chan struct{})
	go func() {
		defer close(n.exited)
		if err := cmd.Wait(); ctx.Err() == nil {
			died(fmt.Errorf("%s exited (%v). Its log ends:\n%s", n.name, err, output.Bytes()[max(0, output.Len()-logTail):]))
		}
	}()
	return nil
}

// kill sends SIGKILL, and waits for the exit.
func (n *node) kill() {
	n.cancel()
	<-n.exited
}
