// Package sim runs real nodes and clients inside a testing/synctest bubble, on a
// simulated network, clocks and disks.
//
//	go test ./test/sim -sim.seeds=100   # seeds 1 to 100
//	go test ./test/sim -sim.seed=7 -v   # one seed, with its faults and the nodes' logs
//
// A seed fixes the cluster's shape and the schedule of faults. It does not fix the
// order in which goroutines run, so a failure may need -count to show again.
package sim
