package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
)

func (a *app) debugCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "debug",
		Short: "Set a fault on one node that was started with --allow-faults",
		Example: `  kvctl debug clock --skew 2s
  kvctl debug network --isolate`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return errors.New("name a fault: clock or network") },
	}
	cmd.AddCommand(a.debugClockCommand(), a.debugNetworkCommand())
	return cmd
}

func (a *app) debugClockCommand() *cobra.Command {
	var skew time.Duration
	cmd := &cobra.Command{
		Use:   "clock --skew D",
		Short: "Set, as a step, the skew of the one endpoint's wall clock",
		Example: `  kvctl -e 127.0.0.1:7430 debug clock --skew -2s
  kvctl -e 127.0.0.1:7430 debug clock --skew 0`,
		Args: operands(0, 0),
		RunE: a.connected(func(ctx context.Context, _ []string) error {
			if !a.cmd.Flags().Changed("skew") {
				return usage("--skew is missing; --skew 0 sets the clock right")
			}
			ctx, cancel := context.WithTimeout(ctx, a.timeout)
			defer cancel()
			if err := a.client.SetClockSkew(ctx, skew); err != nil {
				return err
			}
			return a.print(struct {
				SkewMs int64 `json:"skew_ms"`
			}{skew.Milliseconds()}, fmt.Sprintf("the clock of %s is skewed by %v", quote(a.endpoints[0]), skew.Truncate(time.Millisecond)))
		}),
	}
	cmd.Flags().DurationVar(&skew, "skew", 0, "the shift from true time; it replaces the last one")
	return cmd
}

func (a *app) debugNetworkCommand() *cobra.Command {
	var (
		isolate bool
		delay   time.Duration
	)
	cmd := &cobra.Command{
		Use:   "network",
		Short: "Cut off or delay the one endpoint's traffic with other nodes; no flags heals it",
		Example: `  kvctl -e 127.0.0.1:7430 debug network --isolate
  kvctl -e 127.0.0.1:7430 debug network --delay 200ms
  kvctl -e 127.0.0.1:7430 debug network`,
		Args: operands(0, 0),
		RunE: a.connected(func(ctx context.Context, _ []string) error {
			ctx, cancel := context.WithTimeout(ctx, a.timeout)
			defer cancel()
			if err := a.client.SetNetwork(ctx, isolate, delay); err != nil {
				return err
			}
			state := "healed"
			if isolate {
				state = "cut off from the other nodes"
			} else if delay > 0 {
				state = "delayed by " + delay.String()
			}
			return a.print(struct {
				Isolated bool  `json:"isolated"`
				DelayMs  int64 `json:"delay_ms"`
			}{isolate, delay.Milliseconds()}, fmt.Sprintf("the network of %s is %s", quote(a.endpoints[0]), state))
		}),
	}
	cmd.Flags().BoolVar(&isolate, "isolate", false, "drop all traffic to and from other nodes; clients still get through")
	cmd.Flags().DurationVar(&delay, "delay", 0, "hold what other nodes send for this long, up to 10s")
	return cmd
}
