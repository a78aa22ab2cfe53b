package main

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

func (a *app) verifyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "verify",
		Short: "Compare the replicas of every range",
		Long: `Compare the checksums of every range's replicas, taken at the same log index, while the
cluster serves. It exits 1 on a difference, or if a replica could not be compared.`,
		Example: "  kvctl verify",
		Args:    operands(0, 0),
		RunE:    a.connected(a.verify),
	}
}

type checksumJSON struct {
	Node     string `json:"node"`
	Checksum string `json:"checksum,omitempty"`
	Problem  string `json:"problem,omitempty"`
}

func (a *app) verify(ctx context.Context, _ []string) error {
	bad := 0
	for next := (&kvpb.VerifyRequest{System: true}); next != nil; {
		r, err := a.timed(ctx, func(ctx context.Context) (*kvpb.VerifyResponse, error) { return a.client.Verify(ctx, next) })
		if errors.Is(err, client.ErrUnavailable) {
			return fmt.Errorf("could not compare the range at %s: %v", quote(string(next.Key)), err) // not wrapped, for exit code 1
		} else if err != nil {
			return err
		}
		verdict, sums, details := judge(r.Replicas), []checksumJSON{}, []string{}
		for _, replica := range r.Replicas {
			sum := hex.EncodeToString(replica.Checksum)
			sums, details = append(sums, checksumJSON{replica.Node, sum, replica.Problem}), append(details, fmt.Sprintf("%s: %.12s%s", replica.Node, sum, replica.Problem))
		}
		line := fmt.Sprintf("range %d at index %d: %s", r.RangeId, r.Index, verdict)
		if verdict != "match" {
			bad, line = bad+1, line+" ("+printable(strings.Join(details, "; "))+")"
		}
		if err := errors.Join(a.print(struct {
			ID       uint64         `json:"id,string"`
			Index    uint64         `json:"index,string"`
			Result   string         `json:"result"`
			Replicas []checksumJSON `json:"replicas"`
		}{r.RangeId, r.Index, verdict, sums}, line), a.stdout.Flush()); err != nil {
			return err
		}
		if end := r.Span.GetEnd(); len(end) > 0 || next.System {
			next = &kvpb.VerifyRequest{Key: end}
		} else {
			next = nil
		}
	}
	if bad > 0 {
		return fmt.Errorf("%s did not verify", plural(bad, "range"))
	}
	return nil
}

func judge(replicas []*kvpb.ReplicaChecksum) string {
	sums := map[string]bool{}
	for _, r := range replicas {
		sums[string(r.Checksum)] = true
	}
	missing := sums[""]
	delete(sums, "")
	switch {
	case len(sums) > 1:
		return "differ"
	case missing:
		return "incomplete"
	}
	return "match"
}
