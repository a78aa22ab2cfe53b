package sim

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/test/check"
	"github.com/tidemark-kv/tidemark/test/lists"
	"github.com/tidemark-kv/tidemark/test/load"
)

// history is all that a seed's clients saw. Its checkers need nothing else.
type history struct {
	Seed uint64
	// Log tells of the faults, for people to read.
	Log    []string
	Keys   check.History
	Lists  *lists.History
	Clocks clockHistory
	// Surprises are the failures that no fault explains.
	Surprises []string
}

func (h *history) check() error {
	err := errors.Join(h.Keys.Check(), h.Lists.Check(!h.Keys.ClocksStrayed), h.Clocks.check())
	if len(h.Surprises) > 0 {
		err = errors.Join(err, fmt.Errorf("%d calls failed for no good reason, the first %s", len(h.Surprises), h.Surprises[0]))
	}
	return err
}

// completeHistory adds what the store holds in the end. The traffic must have stopped.
func (w *world) completeHistory() {
	w.must("read the counters' versions", func(ctx context.Context) error {
		w.history.Keys.Stored = nil
		for v, err := range w.admin.History(ctx, client.Prefix(counterPrefix)) {
			if err != nil {
				return err
			}
			entry, err := load.EntryOf(v)
			if err != nil {
				return err
			}
			w.history.Keys.Stored = append(w.history.Keys.Stored, check.Stored{Key: v.Key, Version: entry.Version})
		}
		slices.Reverse(w.history.Keys.Stored)
		return nil
	})
	w.must("read the lists, and have the watches catch up", func(ctx context.Context) (err error) {
		w.history.Lists, err = w.traffic.lists.Finish(ctx, w.admin)
		return err
	})
	if w.timeline {
		w.history.Keys.Grants = w.traffic.locks.Grants()
		w.must("complete the timeline", func(ctx context.Context) (err error) {
			w.history.Keys.Timeline, err = w.traffic.timeline.Finish(ctx)
			return err
		})
	}
	w.traffic.stopWatches()
}

// saveIfFailed saves as much of the history as there is.
func (w *world) saveIfFailed() {
	if !w.t.Failed() {
		return
	}
	w.errands.Wait()
	w.traffic.stopWatches()
	if w.history.Lists == nil {
		w.history.Lists = w.traffic.lists.SoFar()
	}
	w.t.Log(check.SaveIfFailed(&w.history, fmt.Errorf("seed %d failed", w.history.Seed)))
}

func checkSaved(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var h history
	if err := json.Unmarshal(text, &h); err != nil {
		return err
	}
	if h.Lists == nil || h.Lists.Final == nil {
		return fmt.Errorf("%s is not the history of a seed that ran to its end", path)
	}
	return h.check()
}
