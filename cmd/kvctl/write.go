package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
)

// writeFlags are the flags of every write.
type writeFlags struct {
	strict    bool
	requestID string
	fence     fenceFlag
}

// fenceFlag is the value of --fence.
type fenceFlag client.Fence

func (f *fenceFlag) String() string { return f.Lock }
func (f *fenceFlag) Type() string   { return "NAME:TOKEN" }

func (f *fenceFlag) Set(s string) error {
	fence, err := client.ParseFence(s)
	*f = fenceFlag(fence)
	return err
}

func (f *writeFlags) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.strict, "strict", false, "wait out the max clock offset, so that whatever starts later has a higher timestamp")
	cmd.Flags().StringVar(&f.requestID, "request-id", "", "repeating the command with this `ID` within ten minutes returns the first result")
	cmd.Flags().Var(&f.fence, "fence", "write only while this grant of a lock is held; see 'kvctl lock'")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		// Most likely an unset shell variable, and the write would go unprotected.
		if cmd.Flags().Changed("request-id") && f.requestID == "" {
			return errors.New("--request-id is empty")
		}
		return nil
	}
}

func (f writeFlags) options() []client.Option {
	options := addIf(addIf(nil, f.strict, client.Strict()), f.requestID != "", client.RequestID(f.requestID))
	return addIf(options, f.fence.Token != 0, client.Fenced(client.Fence(f.fence)))
}

// writeResultJSON is what every write prints.
type writeResultJSON struct {
	Timestamp hlc.Timestamp `json:"ts"`
	Token     string        `json:"token"`
}

func newWriteResultJSON(r client.WriteResult) writeResultJSON {
	return writeResultJSON{r.Timestamp, r.Token}
}

// interruptible lets a signal end ctx instead of the process, which can then
// still say what was written.
func interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
}

// write makes one write, which has the timeout and wait on top of it.
func (a *app) write(
	ctx context.Context, f writeFlags, wait time.Duration, call func(context.Context) (client.WriteResult, error),
) (client.WriteResult, error) {
	ctx, stop := interruptible(ctx)
	defer stop()
	ctx, cancel := context.WithDeadline(ctx, time.Now().Add(a.timeout).Add(wait))
	defer cancel()
	result, err := call(ctx)
	switch {
	case err == nil:
		if err := a.session.save(result.Token); err != nil {
			// Not wrapped: its exit code would say that nothing was written.
			return result, fmt.Errorf("the write landed at %v, but: %v", result.Timestamp, err)
		}
		return result, nil
	case !errors.Is(err, client.ErrUnknownOutcome):
		return result, errors.Join(err, a.session.save(tokenOf(err)))
	case f.requestID == "":
		return result, withHint(err, "The write may or may not have happened: read to find out. A write with --request-id ID is safe to repeat.")
	}
	return result, withHint(err, "Repeat the command with the same --request-id within ten minutes: it takes effect at most once.")
}
