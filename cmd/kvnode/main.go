// Kvnode runs a Tidemark node.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/tidemark-kv/tidemark/internal/cli"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

func main() {
	syscall.Umask(0o077) // a data directory holds users' data and the cluster's keys
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	running := false // until then, an error is one of usage
	root := &cobra.Command{
		Use:           "kvnode",
		Short:         "Run a node of Tidemark, a distributed key-value store that keeps history",
		Long:          "Run a node of Tidemark, a distributed key-value store that keeps history.\n\nEach flag has an environment variable: --max-offset is KVNODE_MAX_OFFSET.",
		Example:       "  kvnode demo\n  kvnode start --data ./tidemark-data",
		Version:       cli.Version(),
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			err := cli.BindEnv(cmd.Flags(), "KVNODE")
			running = err == nil
			return err
		},
	}
	root.AddCommand(startCommand(), demoCommand(), certsCommand())
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "kvnode:", err)
		if !running || kvpb.AsError(err).Code == kvpb.Error_INVALID {
			os.Exit(2)
		}
		os.Exit(1)
	}
}
