package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/cli"
)

const envPrefix = "KVCTL"

// app is one run of kvctl.
type app struct {
	streams
	stdout *bufio.Writer

	endpoints []string
	format    format
	timeout   time.Duration
	token     string
	session   sessionFile
	certs     certFlags

	cmd     *cobra.Command // nil until the command line has been accepted
	args    []string
	client  *client.Client
	present hlc.Timestamp // what relative times count from; 0 until one is needed
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "kvctl",
		Short: "Read, write and operate a Tidemark cluster",
		Long: `Read, write and operate a Tidemark cluster.

SPAN is KEY, KEY --prefix, or START END (END excluded; '' is open).
TIME is a timestamp as printed, RFC 3339 with a zone, now, -5m, +2s, @SECONDS or 0xPACKED.
Each global flag has an environment variable, such as KVCTL_ENDPOINTS. The flag wins.

Exit codes: 0 done, 1 other error, 2 bad usage or input, 3 key not found, 4 condition failed, conflict or fenced,
5 unavailable (nothing was written), 6 outcome unknown, 7 timestamp refused.`,
		Example: `  kvctl put colour red
  kvctl get colour
  kvctl get colour --at -5m
  kvctl -e 127.0.0.1:7420,127.0.0.1:7430 status`,
		Version:       cli.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	flags := root.PersistentFlags()
	flags.StringSliceVarP(&a.endpoints, "endpoints", "e", []string{"127.0.0.1:7420"}, "the nodes to talk to, as `HOST:PORT,...`")
	a.format.register(flags)
	flags.DurationVar(&a.timeout, "timeout", 10*time.Second, "how long to retry each request, page or batch")
	flags.StringVar(&a.token, "token", "", "see at least what this session `TOKEN` covers")
	flags.StringVar((*string)(&a.session), "session", "", "keep the session's token in `FILE`, which is created if missing")
	a.certs.register(flags)

	root.AddCommand(
		a.putCommand(), a.getCommand(), a.delCommand(), a.incrCommand(), a.historyCommand(), a.txnCommand(),
		a.diffCommand(), a.revertCommand(), a.watchCommand(), a.lockCommand(), a.locksCommand(), a.unlockCommand(),
		a.retentionCommand(), a.gcCommand(),
		a.importCommand(), a.exportCommand(), a.nowCommand(), a.statusCommand(), a.clocksCommand(),
		a.rangesCommand(), a.initCommand(), a.splitCommand(), a.transferCommand(), a.replicasCommand(), a.verifyCommand(),
		a.decommissionCommand(), a.rotateTokenKeyCommand(),
		a.debugCommand(), completionCommand(),
	)
	root.InitDefaultHelpFlag() // now, or it would swallow the argument after it
	root.InitDefaultHelpCmd()
	for _, cmd := range root.Commands() {
		if cmd.Name() == "help" {
			cmd.Example = "  kvctl help put"
		}
	}
	root.SetFlagErrorFunc(explainFlagError)
	root.SetOut(a.stdout)
	root.SetErr(a.err)
	return root
}

func (a *app) execute(ctx context.Context, args []string) error {
	root := a.rootCommand()
	shielded, err := shieldOperands(root, args)
	cmd := root
	if err == nil {
		root.SetArgs(shielded)
		cmd, err = root.ExecuteContextC(ctx)
	}
	if err == nil || a.cmd != nil {
		return err
	}
	a.format = formatOf(args)
	if _, ok := errors.AsType[*hinted](err); ok {
		return err
	}
	// Cobra puts its suggestions on lines of their own.
	return withHint(usage("%s", strings.Join(strings.Fields(err.Error()), " ")), "See '%s --help'.", cmd.CommandPath())
}

// formatOf finds the format in a command line that could not be parsed, so that
// a script gets that error too in the form that it asked for.
func formatOf(args []string) (f format) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.BoolP("help", "h", false, "")
	f.register(flags)
	// The command's own error is the one to report.
	_ = flags.Parse(args)
	_ = cli.BindEnv(flags, envPrefix)
	return f
}

// connected makes a command's RunE from an action that needs the client.
func (a *app) connected(action func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) (err error) {
		if err := cli.BindEnv(cmd.Root().PersistentFlags(), envPrefix); err != nil {
			return err
		}
		a.cmd, a.args = cmd, unshield(args)
		if a.timeout <= 0 {
			return usage("--timeout must be positive")
		}
		for i, endpoint := range a.endpoints {
			a.endpoints[i] = strings.TrimSpace(endpoint)
		}
		credentials, err := a.certs.load()
		if err != nil {
			return err
		}
		if a.client, err = client.New(client.Config{Endpoints: a.endpoints, OnlyEndpoints: true, Credentials: credentials}); err != nil {
			return err
		}
		defer func() { _ = a.client.Close() }() // every call has had its answer by then
		if err := a.client.Session().Merge(strings.TrimSpace(a.token)); err != nil {
			return err
		}
		if err := a.session.load(a.client.Session()); err != nil {
			return err
		}
		return action(cmd.Context(), a.args)
	}
}

// timed makes one call within the timeout.
func (a *app) timed[T any](ctx context.Context, call func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	return call(ctx)
}
