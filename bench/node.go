package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"github.com/tidemark-kv/tidemark/rpc/certs"
)

// logTail is how many bytes of its log explain a server's death.
const logTail = 4096

// node is one server process.
type node struct {
	name      string
	dir       string
	firstPort int
	certs     string // the directory, if it uses TLS
	command   []string

	pid    int
	cancel context.CancelFunc
	exited chan struct{}
}

func (n *node) address(role portRole) string { return loopback(n.firstPort + int(role)) }

func (n *node) url(role portRole) string {
	if n.certs != "" {
		return "https://" + n.address(role)
	}
	return "http://" + n.address(role)
}

// clientTLS returns nil for a node without TLS.
func (n *node) clientTLS() (*tls.Config, error) {
	if n.certs == "" {
		return nil, nil
	}
	id, err := certs.Load(n.certs, certs.Admin)
	if err != nil {
		return nil, err
	}
	return id.ClientConfig(), nil
}

// start runs the server until ctx ends or it is killed. Any other exit goes to died.
func (n *node) start(ctx context.Context, died func(error)) (err error) {
	ctx, n.cancel = context.WithCancel(ctx)
	output, err := os.OpenFile(n.logPath(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, output.Close()) }()
	cmd := exec.CommandContext(ctx, n.command[0], n.command[1:]...)
	cmd.Stdout, cmd.Stderr = output, output
	// Its own group keeps Ctrl-C from it, and the signal ends it if the benchmark crashes.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return err
	}
	n.pid, n.exited = cmd.Process.Pid, make(chan struct{})
	go func() {
		defer close(n.exited)
		if err := cmd.Wait(); ctx.Err() == nil {
			text := n.log()
			died(fmt.Errorf("%s exited (%v). Its log ends:\n%s", n.name, err, text[max(0, len(text)-logTail):]))
		}
	}()
	return nil
}

func (n *node) logPath() string { return n.dir + ".log" }

func (n *node) log() []byte {
	text, _ := os.ReadFile(n.logPath()) // start has made it
	return text
}

// kill sends SIGKILL, and waits for the exit.
func (n *node) kill() {
	n.cancel()
	<-n.exited
}
