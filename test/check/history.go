package check

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"
)

// searchTimeout bounds the search for a linear order of all operations.
const searchTimeout = 5 * time.Minute

// History is all that clients saw. Any part may be empty.
type History struct {
	// ClocksStrayed says that clocks may have been further apart than the max offset while
	// their nodes served. The promises that assume otherwise are then not checked.
	ClocksStrayed bool

	Operations []Operation
	// Stored is every version that the operations left, with each key's oldest first.
	// It was read after the last of them had ended.
	Stored []Stored
	Grants []Grant

	Reads []Read
	// Acks gives, for each key that counts up from 1, when each value was acknowledged.
	Acks     map[string][]time.Duration
	Sessions [][]Step

	Timeline Timeline
}

// Check runs every checker, and names the promises that were broken.
func (h *History) Check() error {
	ops, err := settle(h.Operations, h.Stored)
	err = errors.Join(
		Broken("Durable or Once", err),
		Broken("Repeatable", Repeatable(append(writesAsReads(h.Sessions), h.Reads...))),
		Broken("Fenced", Fencing(h.Grants, ops)),
		h.Timeline.Check(!h.ClocksStrayed),
		Broken("Sessions", Sessions(h.Sessions)),
	)
	if h.ClocksStrayed {
		return err
	}
	return errors.Join(err,
		Broken("Current", Linearizable(ops, searchTimeout)),
		Broken("Fenced", Exclusive(h.Grants)),
		Broken("Sessions", Staleness(h.Reads, h.Acks)),
	)
}

// Broken names the promise that a checker found broken, and returns nil if it found nothing.
func Broken(promise string, evidence error) error {
	if evidence == nil {
		return nil
	}
	return fmt.Errorf("the promise %q is broken: %w", promise, evidence)
}

// Verify is [History.Check], which also saves a history that fails.
func (h *History) Verify() error { return SaveIfFailed(h, h.Check()) }

// SaveIfFailed returns verdict. Unless that is nil, it first writes history to a temporary
// file as JSON, and adds the file's name.
func SaveIfFailed(history any, verdict error) error {
	if verdict == nil {
		return nil
	}
	file, err := os.CreateTemp("", "tidemark-history-*.json")
	if err != nil {
		return errors.Join(verdict, err)
	}
	return errors.Join(fmt.Errorf("%w\nthe history is in %s", verdict, file.Name()), json.NewEncoder(file).Encode(history), file.Close())
}

// Load reads a history that [History.Verify] saved.
func Load(path string) (*History, error) {
	text, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	h, decoder := new(History), json.NewDecoder(text)
	decoder.DisallowUnknownFields() // another kind of history would pass as an empty one
	return h, errors.Join(decoder.Decode(h), text.Close())
}
