package e2e

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"
)

// keyModel is one key, with its value as the state.
var keyModel = porcupine.Model{
	Init: func() any { return absent },
	Step: func(state, input, _ any) (bool, any) { return input.(operation).step(state.(int64)) },
}

// step reports whether op can have run on a key that held before, and what it left.
func (op operation) step(before int64) (possible bool, after int64) {
	after, result := op.id, op.id
	switch op.verb {
	case get:
		after, result = before, before
	case del:
		after, result = absent, min(before, 1)
	case incr:
		after, result = before+op.id, before+op.id
	case putIfAbsent, putIfVersion:
		// A value is written only once, so it stands for its version.
		if before != op.expected.value {
			return op.outcome != done, before
		}
	}
	return op.outcome == unknown || op.outcome == done && op.result.value == result, after
}

// checkLinearizable fails unless it finds, within timeout, an order of each key's
// operations that respects real time and explains every result.
func checkLinearizable(record []operation, timeout time.Duration) error {
	deadline := time.Now().Add(timeout)
	for key, ops := range byKey(record) {
		var history []porcupine.Operation
		for _, op := range ops {
			end := int64(op.end)
			switch op.outcome {
			case notDone:
				continue // so any trace of it is inexplicable
			case unknown:
				end = math.MaxInt64 // it may land at any later time; last of all is as good as never
			}
			history = append(history, porcupine.Operation{Input: op, Call: int64(op.start), Return: end})
		}
		// To Porcupine, a timeout of 0 is none.
		switch porcupine.CheckOperationsTimeout(keyModel, history, max(time.Until(deadline), 1)) {
		case porcupine.Illegal:
			return fmt.Errorf("the operations on %s are not linearizable:\n%s", key, transcript(ops))
		case porcupine.Unknown:
			return fmt.Errorf("the linearizability check timed out after %v, on %s", timeout, key)
		}
	}
	return nil
}

func byKey(record []operation) map[string][]operation {
	groups := map[string][]operation{}
	for _, op := range record {
		groups[op.key] = append(groups[op.key], op)
	}
	return groups
}

func transcript(ops []operation) string {
	var text strings.Builder
	for _, op := range slices.SortedFunc(slices.Values(ops), func(a, b operation) int { return cmp.Compare(a.start, b.start) }) {
		text.WriteString(op.String() + "\n")
	}
	return text.String()
}
