package main

import (
	"errors"
	"log/slog"
	"math"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/tidemark-kv/tidemark/internal/cli"
	"github.com/tidemark-kv/tidemark/internal/node"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

const defaultListen = "127.0.0.1:7420"

func startCommand() *cobra.Command {
	cfg := node.Config{Version: cli.Version(), CacheBytes: node.DefaultCacheBytes, RangeBytes: node.DefaultRangeBytes, SnapshotRate: node.DefaultSnapshotRate}
	var onViolation string
	var level slog.Level
	cmd := &cobra.Command{
		Use:   "start",
		Short: "Run one node",
		Long: `Run one node, until SIGTERM or SIGINT makes it hand over its leases and exit.

With no --join and an empty directory, it founds a cluster that others can join.
With --join it never does: it joins, or waits for "kvctl init".`,
		Example: `  kvnode start
  kvnode start --data n2 --listen 127.0.0.1:7430 --join 127.0.0.1:7420`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cfg.ExitOnViolation = onViolation == "exit"; !cfg.ExitOnViolation && onViolation != "wait" {
				return kvpb.Invalid("--on-clock-violation is %q, but must be wait or exit", onViolation)
			}
			if cmd.Flags().Changed("max-offset") && cfg.MaxOffset == 0 {
				return kvpb.Invalid("--max-offset cannot be 0: clocks always differ a little")
			}
			if cfg.ReplaceAfter < time.Second {
				return kvpb.Invalid("--replace-after is %v, but must be at least 1s", cfg.ReplaceAfter)
			}
			cfg.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: level}))
			n, err := node.New(cfg)
			if err != nil {
				return err
			}
			if os.Getenv("GOGC") == "" {
				paceCollector(0)
			}
			return n.Run(cmd.Context())
		},
	}
	f := cmd.Flags()
	f.StringVar(&cfg.Dir, "data", "./tidemark-data", "the data `directory`")
	f.StringVar(&cfg.Listen, "listen", defaultListen, "`HOST:PORT` for gRPC")
	f.StringVar(&cfg.GossipListen, "gossip-listen", "", "`HOST:PORT` for gossip, on TCP and UDP (default: the gRPC port + 1)")
	f.StringVar(&cfg.HTTPListen, "http-listen", "", "`HOST:PORT` for HTTP (default: the gRPC port + 2)")
	f.StringVar(&cfg.Advertise, "advertise", "", "`HOST:PORT` at which others reach gRPC (default: --listen, or the host name)")
	f.StringVar(&cfg.Name, "name", "", "the node's `name` (default: n and its ID)")
	f.StringSliceVar(&cfg.Join, "join", nil, "gRPC `addresses` of the cluster's nodes; its own may be among them")
	f.DurationVar(&cfg.MaxOffset, "max-offset", 0, "how far apart clocks may be, fixed at founding (default: the cluster's, or 500ms)")
	f.DurationVar(&cfg.ReplaceAfter, "replace-after", node.DefaultReplaceAfter, "how long a node may be away before its replicas move elsewhere")
	f.StringVar(&onViolation, "on-clock-violation", "wait", "with a bad clock, `wait` out of service, or exit")
	f.StringVar(&cfg.Certs, "certs", "", "the `directory` with ca.crt, node.crt and node.key; turns on mutual TLS")
	f.BoolVar(&cfg.Insecure, "insecure", false, "listen beyond loopback without certificates, trusting anyone who can connect")
	f.Var((*size)(&cfg.CacheBytes), "cache", "the size of the caches of blocks and newest values")
	f.Var((*size)(&cfg.ReserveBytes), "disk-reserve", "refuse writes that add data below this much free space (default: 1 GiB, at most a quarter of the disk)")
	f.Var((*size)(&cfg.RangeBytes), "range-size", "split a range that is larger than this")
	f.Var((*size)(&cfg.SnapshotRate), "snapshot-rate", "send at most this much a second as copies of ranges")
	f.DurationVar(&cfg.ClockSkew, "clock-skew", 0, "shift the wall clock that the node sees, for tests")
	f.BoolVar(&cfg.AllowFaults, "allow-faults", false, `turn on "kvctl debug"`)
	f.TextVar(&level, "log-level", slog.LevelInfo, "the lowest `level` to log: debug, info, warn or error")
	return cmd
}

// size is the value of a flag that takes a number of bytes.
type size int64

func (s *size) String() string {
	if *s == 0 {
		return "0" // which the help does not show as a default
	}
	return humanize.IBytes(uint64(*s))
}

func (s *size) Type() string { return "SIZE" }

func (s *size) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n < 1<<20 || n > math.MaxInt64/4 {
		return errors.New("it must be a size of at least 1MiB, such as 512MiB or 4GB")
	}
	*s = size(n)
	return nil
}
