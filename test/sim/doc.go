// Package sim runs real nodes and clients inside a testing/synctest bubble, on a
// simulated network, clocks and disks.
//
//	go test ./test/sim -sim.seeds=100    # seeds 1 to 100
//	go test ./test/sim -sim.seed=7 -v    # one seed, with its faults and the nodes' logs
//	go test ./test/sim -sim.history=FILE # check again what a failed seed saved
//
// In half of the seeds the clocks stay within the max offset. In a quarter one leaves it,
// and in a quarter any number do. Each is held to the promises that are made for it.
// Every third seed runs the timeline and the locks of package load, and the others run
// the transactions of package lists.
//
// A seed fixes the cluster's shape and the schedule of faults. It does not fix the
// order in which goroutines run, so a failure may need -count to show again.
package sim
