package main

// basicBugs each remove a whole mechanism. The simulation must catch them too.
var basicBugs = []bug{
	{
		"no uncertainty interval", "txn/snapshot.go",
		"Limit: now.Add(maxOffset)", "Limit: 0",
		"./txn", "TestTranscripts",
	},
	{
		"local timestamps ignored", "mvcc/view.go",
		"ver.Local <= v.Observed", "ver.Timestamp <= v.Observed",
		"./internal/node", "TestACommitAboveItsLeadersClock",
	},
	{
		"the lease not checked", "internal/replica/tenure.go",
		"!t.established || !t.lease.covers(r.store.Source.Boot(), now)", "!t.established",
		"./internal/replica", "Lease",
	},
	{
		"a timestamp closed too early", "internal/replica/beat.go",
		", t.flight.oldest()-1)", ")",
		"./internal/node", "TestWhatAFollowerServed",
	},
	{
		"acknowledging before the sync", "internal/raftlog/segment.go",
		"s.file.SyncData(); err != nil", "error(nil); err != nil",
		"./internal/node", "TestPowerCuts",
	},
	{
		"no high-water mark", "hlc/monitor.go",
		"clock.last.Store(uint64(mark))", "_ = mark",
		"./hlc", "Mark|Causal",
	},
	{
		"no read validation", "internal/state/commit.go",
		"if m.quiet(span, snapshot) {", "if true {",
		"./internal/node", "TestTwoTransactionsWithOneTimestamp",
	},
	{
		"no request records", "internal/state/records.go",
		"kept := cmd.Stamp <= lane.KeepUntil", "kept := false",
		"./internal/node", "TestAResentWrite",
	},
	{
		"a watch frontier that ignores prepares", "internal/replica/follower_read.go",
		"return min(r.closed.timestamp, prepared-1)", "return max(r.closed.timestamp, 0*prepared)",
		"./internal/node", "TestAWatchWaitsForACommit",
	},
	{
		"a clock follows any message", "hlc/clock.go",
		"if received > limit {", "if false {",
		"./hlc", "Refus|Ratchet|Example",
	},
	{
		"an outvoted node stays in service", "hlc/verdict.go",
		"return outvoted", "return agreed",
		"./hlc", "Verdict|Judge|Cluster|Outvoted",
	},
	{
		"a follower ignores the session", "internal/gateway/read.go",
		"max(rd.floor, closed.Add(tooOld), 1)", "max(closed.Add(tooOld), 1)",
		"./internal/node", "Follower",
	},
}
