package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-kv/tidemark/internal/cli"
	"github.com/tidemark-kv/tidemark/internal/node"
	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

const (
	maxDemoNodes = 9
	// demoPortStep lies between the nodes' ports, of which each takes three.
	demoPortStep = 10
)

// The first node leads. Its clock is the fastest, so that reads through the
// others can be uncertain.
var demoSkews = []time.Duration{150 * time.Millisecond, 0, -150 * time.Millisecond}

//go:embed tour.txt
var tour string

type demoNode struct {
	*node.Node
	Name string
	Skew time.Duration
}

func demoCommand() *cobra.Command {
	var size int
	var listen string
	cmd := &cobra.Command{
		Use:     "demo",
		Short:   "Run a throwaway local cluster, and print what to try",
		Long:    "Run a throwaway local cluster, with skewed clocks and faults allowed, and print what to try.\nIts data is deleted when it stops.",
		Example: "  kvnode demo\n  kvnode demo --nodes 5 --listen 127.0.0.1:8420",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if size < 1 || size > maxDemoNodes {
				return kvpb.Invalid("--nodes is %d, but must be from 1 to %d", size, maxDemoNodes)
			}
			dir, err := os.MkdirTemp("", "tidemark-demo-")
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
			return runDemo(cmd.Context(), dir, size, listen, cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	cmd.Flags().IntVar(&size, "nodes", 3, "how many nodes to run")
	cmd.Flags().StringVar(&listen, "listen", defaultListen, "the first node's loopback `HOST:PORT`; each next one is 10 ports on")
	return cmd
}

func runDemo(ctx context.Context, dir string, size int, listen string, out, log io.Writer) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	running, ctx := errgroup.WithContext(ctx)
	defer func() {
		cancel()
		err = errors.Join(err, running.Wait())
	}()
	var level slog.LevelVar
	level.Set(slog.LevelError) // each join leaves clocks unverified for a moment
	logger := slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: &level}))
	var nodes []demoNode
	var addresses []string
	for i := range size {
		n := demoNode{Name: fmt.Sprintf("n%d", i+1), Skew: demoSkews[i%len(demoSkews)]}
		address, err := node.ShiftPort(listen, i*demoPortStep)
		if err != nil {
			return err
		}
		n.Node, err = node.New(node.Config{
			Dir: filepath.Join(dir, n.Name), Name: n.Name, Listen: address, Join: addresses,
			ClockSkew: n.Skew, AllowFaults: true, Version: cli.Version(), Logger: logger.With("node", n.Name),
		})
		if err != nil {
			return err
		}
		running.Go(func() error { return n.Run(ctx) })
		nodes, addresses = append(nodes, n), append(addresses, n.Address())
		// One at a time, so that the IDs match the names.
		for slices.ContainsFunc(nodes, func(n demoNode) bool { return !n.Formed(len(nodes)) }) {
			if rpc.Sleep(ctx, 10*time.Millisecond) != nil {
				return nil
			}
		}
	}
	level.Set(slog.LevelWarn)
	err = template.Must(template.New("tour").Parse(tour)).Execute(out, struct {
		Nodes     []demoNode
		Endpoints string
	}{nodes, strings.Join(addresses, ",")})
	if err == nil {
		<-ctx.Done()
	}
	return err
}
