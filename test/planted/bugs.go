package main

// bugs need only be caught by their own tests.
var bugs = []bug{
	{
		"a scan ignores a commit above its leader's clock", "internal/replica/read.go",
		"lr.settling && resolved > reach", "false && resolved > reach",
		"./internal/node", "TestACommitAboveItsLeadersClock",
	},
	{
		"an observation from before the lease", "internal/replica/read.go",
		"max(lr.observed, t.start)", "lr.observed",
		"./internal/node", "TestAnObservationFromBeforeALease",
	},
	{
		"a scan observes only its first range", "internal/gateway/pages.go",
		"unsettled := page.Partial &&", "unsettled := false &&",
		"./internal/node", "TestAScanSeesAWriteInALaterRange",
	},
	{
		"a split not in flight", "internal/replica/flight.go",
		", cmd.Kind == peerpb.Command_SPLIT:", ":",
		"./internal/replica", "TestASplitInFlight",
	},
	{
		"a read of replaced data believed", "internal/replica/read.go",
		"|| tenancy%2 == 1 || r.tenancy.Load() != tenancy", "|| tenancy > 1<<60",
		"./internal/replica", "TestARemovedReplica",
	},
	{
		"an inquiry leaves a share free to prepare", "internal/state/attempt.go",
		"\treturn m.abort(cmd, new(peerpb.Result))\n}\n\nfunc (m *Machine) prepare", "\treturn &peerpb.Result{Standing: peerpb.Result_ABORTED}, nil\n}\n\nfunc (m *Machine) prepare",
		"./internal/node", "TestACommitIsAllOrNothing",
	},
	{
		"a split forgets request records", "internal/state/split.go",
		"{recordSpace, attemptSpace}", "{attemptSpace}",
		"./internal/node", "TestAResentWrite",
	},
	{
		"a copy of a commit ignores its twin", "internal/state/locks.go",
		"(twin || l.footprint.Conflicts(footprint))", "(false && twin || l.footprint.Conflicts(footprint))",
		"./internal/state", "TestARefusalWaitsFor",
	},
	{
		"outcomes forgotten under a lock", "internal/replica/replica.go",
		"min(r.closed.timestamp, r.locks.Load().Oldest()-1)", "r.closed.timestamp",
		"./internal/node", "TestOutcomesAreForgotten",
	},
	{
		"no reservations", "internal/replica/claim.go",
		"return c.keys.Overlaps(footprint.Writes)", "return false",
		"./internal/node", "TestAScanOfAHotSpan",
	},
	{
		"no snapshot for a voter that skipped a split", "internal/replica/receive.go",
		"r.seed(m.WantSnapshot, m.SmallerThan)", "_ = r",
		"./internal/node", "TestAVoterThatSkippedASplit",
	},
	{
		"a mark that overtakes events", "internal/gateway/watch.go",
		"min(all.Timestamp, page.Timestamp)", "all.Timestamp",
		"./internal/node", "TestAStalledWatch",
	},
	{
		"a snapshot without markers", "internal/replica/snapshot_receive.go",
		"if !files.markers.Empty() {", "if false {",
		"./internal/node", "TestAReplicaFromASnapshot",
	},
	{
		"the threshold not checked", "internal/replica/read.go",
		"if needs < threshold {", "if false {",
		"./internal/node", "TestAReadThatRacesCollection",
	},
	{
		"a deletion collected first", "mvcc/timeline.go",
		"size, needed := r.size(), live\n", "size, needed := r.size(), live || visit(userKey(r.prefix), deciding.Timestamp, 0) || true\n",
		"./internal/state", "TestEventsDiffsAndCollection",
	},
	{
		"collection passes a prepare", "internal/state/write.go",
		", m.locks.floor()-1)", ")",
		"./internal/node", "TestCollectionStaysBelow",
	},
	{
		"a scan does not hold its history", "internal/node/collector.go",
		"max(m.gateway.OldestInUse(ctx), horizon.Add(-longestHold))", "horizon",
		"./internal/node", "TestHistoryIsCollectedByItself",
	},
	{
		"the retention follows the date", "internal/gateway/collect.go",
		"if stored.Found {", "if false {",
		"./internal/node", "TestAWrongDate",
	},
	{
		"a lock's lease ignored", "internal/state/userlock.go",
		"c.Expires <= uint64(now)", "false",
		"./internal/node", "TestNobodyIsGranted",
	},
	{
		"a fence not checked", "internal/state/commit.go",
		"if cmd.Fence != nil {", "if false {",
		"./internal/node", "TestAFenceGuards",
	},
	{
		"a checksum without values", "internal/state/checksum.go",
		"sum.Write(value)", "",
		"./internal/state", "TestChecksumsTell",
	},
	{
		"a checksum without request records", "internal/state/checksum.go",
		"lane.KeepUntil > st.Closed", "false",
		"./internal/state", "TestChecksumsTell",
	},
	{
		"a checksum of expired request records", "internal/state/checksum.go",
		" && lane.KeepUntil > st.Closed", "",
		"./internal/state", "TestChecksumsIgnore",
	},
	{
		"verify sees no difference", "cmd/kvctl/verify.go",
		"case len(sums) > 1:", "case false:",
		"./cmd/kvctl", "TestVerifyFails",
	},
	{
		"outcomes forgotten without word of a range", "internal/gateway/recover.go",
		"if !state.Complete(ranges) {", "if false {",
		"./internal/node", "TestAnOutcomeIsKept",
	},
	{
		"a follower's watch passes a prepare", "internal/replica/changes.go",
		"max(min(to, final), ", "max(min(to, r.Closed(nil)), ",
		"./internal/node", "TestAWatchOnAFollowerWaits",
	},
	{
		"a lease for a replica that is behind", "internal/replica/members.go",
		" && p.State == tracker.StateReplicate && p.Match+closeBehind >= applied", " && applied > 0",
		"./internal/node", "TestALeaseAvoids",
	},
	{
		"a snapshot's state stored before its data", "internal/replica/snapshot_receive.go",
		"if !files.markers.Empty() {", "if state.Save(files.markers, st) == nil {",
		"./internal/node", "TestACrashInsideASnapshot",
	},
	{
		"a watch does not hold its history", "internal/gateway/watch.go",
		"w.router.Store.InUse.Hold(w.cursor)", "",
		"./internal/node", "TestAWatchThatIsBehind",
	},
	{
		"a paged history is not held", "internal/gateway/pages.go",
		"if len(resp.Cursor) > 0 {", "if false {",
		"./internal/node", "TestAPagedHistory",
	},
	{
		"holds on other nodes ignored", "internal/gateway/collect.go",
		"min(oldest, hlc.Timestamp(answer.InUse))", "max(oldest, hlc.Timestamp(answer.InUse))",
		"./internal/node", "TestAPagedHistory",
	},
	{
		"a hold never ends", "internal/replica/holds.go",
		"h.current.Swap(0)", "h.current.Load()",
		"./internal/node", "TestAPagedHistory",
	},
	{
		"a script commits when it aborts", "cmd/kvctl/txn.go",
		"s.tx.Abort(ctx)", "_, _ = s.tx.Commit(ctx)",
		"./cmd/kvctl", "FuzzAScript",
	},
	{
		"a script's read is never uncertain", "txn/snapshot.go",
		"Limit: now.Add(maxOffset)", "Limit: 0",
		"./cmd/kvctl", "TestTxnShows",
	},
}
