// Package e2e tests Tidemark from outside: real kvnode processes on loopback,
// with real disks, reached through the Go client and kvctl.
//
// A test under faults puts four separate parts together:
//
//	cluster   cluster_test.go, node_test.go    starts nodes, and waits on their state
//	traffic   traffic_*_test.go, package load  makes calls, and records what came back
//	faults    faults_test.go                   breaks and heals nodes, on a seeded schedule
//	checkers  packages check and lists         judge a record, and need no cluster
//
// To run the faults for longer, or to repeat the schedule that a failure printed:
//
//	go test ./test/e2e -run Linearizable -duration 5m -seed 42
//
// TestChaos has all the traffic and all the faults at once, on three nodes and on five:
//
//	go test ./test/e2e -run TestChaos -chaos.duration 30m -timeout 0
//
// The tests of overload and large values need the machine to themselves:
//
//	go test -tags alone ./test/e2e -run InBoundedMemory
//
// The seed fixes the faults and each worker's dice, but not how they interleave.
package e2e
