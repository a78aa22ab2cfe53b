package sim

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/test/check"
	"github.com/tidemark-kv/tidemark/test/lists"
)

// goodHistory has node 1 leave service for a step of its clock, while node 0 goes on.
func goodHistory() *history {
	origin := time.Unix(1_800_000_000, 0)
	at := func(node int, seconds time.Duration, state hlc.State) reading {
		r := reading{period: period{seconds * time.Second, seconds*time.Second + 1}, Node: node, State: state.String(), Wall: origin.Add(seconds * time.Second)}
		if state.InService() {
			r.Timestamp = hlc.FromTime(r.Wall).Add(maxOffset)
		}
		return r
	}
	return &history{Lists: &lists.History{Final: map[string][]int{}}, Clocks: clockHistory{
		Wild: 1, Steps: []period{{2 * time.Second, 4 * time.Second}},
		Readings: []reading{at(0, 1, hlc.Serving), at(0, 2, hlc.Starting), at(0, 3, hlc.Unverified), at(1, 2, hlc.Serving), at(1, 3, hlc.Violation), at(1, 5, hlc.Serving)},
	}}
}

// inSync has node 1 leave service with no worse than these upsets of its clock.
func inSync(h *history, upsets ...period) {
	h.Clocks = clockHistory{Readings: h.Clocks.Readings, Wild: -1, InSync: true, Upsets: map[int][]period{1: upsets}}
}

func TestANodeMayLeaveServiceUntilItIsOverAnUpset(t *testing.T) {
	h := goodHistory()
	inSync(h, period{time.Second, 2 * time.Second})
	if err := h.check(); err != nil {
		t.Error(err)
	}
}

func TestABadHistoryFailsAndFailsAgainFromItsFile(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	if err := goodHistory().check(); err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct {
		words string
		spoil func(*history, []reading)
	}{
		{"did not rise", func(_ *history, r []reading) { r[2].Timestamp = r[0].Timestamp }},
		{"did not rise", func(h *history, r []reading) { h.Clocks.Wild, r[5].Timestamp = -1, r[0].Timestamp }},
		{"dragged 501ms", func(_ *history, r []reading) { r[2].Timestamp = r[2].Timestamp.Add(time.Millisecond) }},
		{"left service", func(_ *history, r []reading) { r[1].State = hlc.Violation.String() }},
		{"left service", func(h *history, _ []reading) { inSync(h) }},
		{"left service", func(h *history, _ []reading) { inSync(h, period{time.Second, time.Second}) }},
		{"left service", func(h *history, _ []reading) { inSync(h, period{4 * time.Second, 5 * time.Second}) }},
		{"stayed in service", func(_ *history, r []reading) { r[4].State = hlc.Unverified.String() }},
		{"stayed in service", func(_ *history, r []reading) { r[4].Timestamp = r[3].Timestamp + 1 }},
		{"no good reason", func(h *history, _ []reading) { h.Surprises = []string{"internal error"} }},
		{"twice or never", func(h *history, _ []reading) { h.Lists.Final["a"] = []int{1} }},
		{"was lost", func(h *history, _ []reading) {
			h.Keys.Operations = []check.Operation{{Verb: check.Increment, ID: 1, Outcome: check.Done, Result: check.Version{Value: 1}}}
		}},
	} {
		h := goodHistory()
		tc.spoil(h, h.Clocks.Readings)
		complaint, path, _ := strings.Cut(fmt.Sprint(check.SaveIfFailed(h, h.check())), "\nthe history is in ")
		if again := fmt.Sprint(checkSaved(path)); !strings.Contains(complaint, tc.words) || !strings.Contains(again, tc.words) {
			t.Errorf("got %q, and from the file %q; want %q", complaint, again, tc.words)
		}
	}
}
