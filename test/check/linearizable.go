package check

import (
	"fmt"
	"time"

	"github.com/anishathalye/porcupine"
)

// keyModel is one key, with its value as the state.
var keyModel = porcupine.Model{
	Init: func() any { return Absent },
	Step: func(state, input, _ any) (bool, any) { return input.(Operation).step(state.(int64)) },
}

// Linearizable fails unless it finds, within timeout, an order of each key's operations
// that respects real time and explains every result. Each unknown outcome on a key can
// double the search.
func Linearizable(record []Operation, timeout time.Duration) error {
	deadline := time.Now().Add(timeout)
	for key, ops := range byKey(record) {
		var history []porcupine.Operation
		for _, op := range ops {
			end := op.End
			switch op.Outcome {
			case NotDone:
				continue // so any trace of it is inexplicable
			case Unknown:
				end = never // it may land at any later time; last of all is as good as never
			}
			history = append(history, porcupine.Operation{Input: op, Call: int64(op.Start), Return: int64(end)})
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
