package main

import (
	"context"
	"slices"
	"time"
)

// longDuration lets compactions set in, and gives slow probes enough samples.
const longDuration = 30 * time.Second

// workload is one row of the report.
type workload struct {
	name string
	load load
	// ratio compares the systems. Without it, the workload is Tidemark's alone.
	ratio    func(ours, theirs result) float64
	duration time.Duration
	// data, if set, replaces the standard data.
	data dataset
	// tls has every connection use mutual TLS, and cli builds the command line.
	tls, cli bool
	// flags are for Tidemark's servers, in a workload that is Tidemark's alone.
	flags []string
	// atHalfPeak holds the load to half of the rate that etcd reaches with it.
	atHalfPeak bool
	// after is run to its end first, to age the data.
	after *workload
	// beside runs at the same time as load. Only its rate and errors are reported.
	beside load
	// killLeader does so as the measurement begins.
	killLeader bool
	// splits are the keys at which ranges begin.
	splits []string
	// prepare runs just before the measurement, during beside it, and audit after it.
	prepare, during, audit func(context.Context, *cluster) error
	// long keeps it out of a run that names no workloads.
	long bool
}

var putRun = workload{name: "put-512", load: load{callers: 512, op: puts(store.put)}, ratio: byRate, duration: longDuration}

var thousand = evenly(preloadedKeys, 1000)

var workloads = slices.Concat(basics, breadth, scales)

var basics = []workload{
	putRun,
	{name: "put-64", load: load{callers: 64, op: puts(store.put)}, ratio: byRate},
	{name: "put-1", load: load{callers: 1, op: puts(store.put)}, ratio: byMedian},
	{name: "get-512", load: load{callers: 512, op: gets(store.get)}, ratio: byRate},
	{name: "get-512-aged", load: load{callers: 512, op: gets(store.get)}, ratio: byRate, after: &putRun},
	{name: "get-1", load: load{callers: 1, op: gets(store.get)}, ratio: byMedian},
	{name: "follower-get-512", load: load{callers: 512, op: gets(store.followerGet)}, ratio: byRate},
	{name: "scan-64", load: load{callers: 64, op: scan}, ratio: byRate},
	bank{10_000}.workload("bank-64", 1),
	bank{10_000}.workload("bank-64-16-ranges", 16),
	bank{10}.workload("bank-hot-64", 1),
	{name: "load-8", load: load{callers: 8, op: loadNewKeys, weight: batchKeys}, ratio: byRate},
	{name: "unary-put-512", load: load{callers: 512, op: puts(store.unaryPut)}, ratio: byRate, duration: longDuration},
	{name: "unary-get-512", load: load{callers: 512, op: gets(store.unaryGet)}, ratio: byRate},
	{name: "watch-1", load: load{callers: 1, op: putToEvent}, ratio: byMedian},
	{name: "watch-1-16-ranges", load: load{callers: 1, op: putToEvent}, splits: evenly(preloadedKeys, 16)},
	{name: "put-512-watched", load: putRun.load, duration: longDuration, prepare: openIdleWatches},
	{name: "watch-catch-up", load: load{callers: 1, op: catchUp}, data: dataset{5_000_000, standard.valueBytes}, long: true},
	{name: "collect-512", load: putRun.load, duration: 10 * time.Minute, prepare: keepOneMinute, during: logDiskAndReads, audit: deleteEverything, long: true},
	{name: "failover", load: load{callers: 1, op: insistentPut}, ratio: byLongest, killLeader: true},
	{name: "failover-1000-ranges", load: load{callers: 1, op: visitRanges}, killLeader: true, splits: thousand},
	{name: "idle-1000-ranges", load: load{callers: 1, op: idleSecond}, splits: thousand},
	{name: "staleness-idle", load: load{callers: 1, op: probeStaleness}, duration: longDuration},
	{
		name: "staleness-5000", load: load{callers: 2, op: probeStaleness}, duration: longDuration,
		beside: load{callers: 256, op: puts(store.put), perSecond: 5000},
	},
	{name: "token-get-1", load: load{callers: 1, op: tokenGet}},
}

var (
	manyPuts, manyGets = putRun.load, load{callers: 512, op: gets(store.get)}
	tiny, medium, huge = dataset{preloadedKeys, 16}, dataset{20_000, 4 << 10}, dataset{100, 1 << 20}
)

var breadth = []workload{
	ycsb("a", 0.5, readPopular, writePopular),
	ycsb("b", 0.95, readPopular, writePopular),
	ycsb("c", 1, readPopular, nil),
	ycsb("d", 0.95, readLatest, insert),
	ycsb("e", 0.95, scanPopular, insert),
	ycsb("f", 0.5, readPopular, modifyPopular),
	{name: "put-512-16B", load: manyPuts, ratio: byRate, data: tiny},
	{name: "get-512-16B", load: manyGets, ratio: byRate, data: tiny},
	{name: "put-512-4KiB", load: manyPuts, ratio: byRate, data: medium},
	{name: "get-512-4KiB", load: manyGets, ratio: byRate, data: medium},
	{name: "put-8-1MiB", load: load{callers: 8, op: manyPuts.op}, ratio: byRate, data: huge},
	{name: "get-8-1MiB", load: load{callers: 8, op: manyGets.op}, ratio: byRate, data: huge},
	{name: "put-512-64-ranges", load: manyPuts, ratio: byRate, splits: evenly(preloadedKeys, 64)},
	{name: "get-512-64-ranges", load: manyGets, ratio: byRate, splits: evenly(preloadedKeys, 64)},
	{name: "put-512-tls", load: manyPuts, ratio: byRate, tls: true},
	{name: "get-512-tls", load: manyGets, ratio: byRate, tls: true},
	{name: "put-64-clients", load: load{callers: 64, clients: 64, op: manyPuts.op}, ratio: byRate},
	{name: "get-64-clients", load: load{callers: 64, clients: 64, op: manyGets.op}, ratio: byRate},
	{name: "put-half-peak", load: manyPuts, ratio: byMedian, atHalfPeak: true},
	{name: "get-half-peak", load: manyGets, ratio: byMedian, atHalfPeak: true},
	{name: "cli-get", load: load{callers: 1, op: cliGet}, ratio: byMedian, cli: true},
	{name: "cli-export", load: load{callers: 1, op: cliExport, weight: preloadedKeys}, ratio: byRate, cli: true},
	{name: "cli-import", load: load{callers: 1, op: cliImport, weight: preloadedKeys}, cli: true, prepare: exportToFile},
}

var scales = []workload{
	scale("scale-1m", dataset{1_000_000, standard.valueBytes}, longDuration),
	scale("scale-10m", dataset{10_000_000, standard.valueBytes}, 10*time.Minute),
	scale("scale-10gb", dataset{2_500_000, 4 << 10}, longDuration),
}

func (w workload) runsOn(sys *system) bool { return w.ratio != nil || sys == tidemark }

func byRate(ours, theirs result) float64    { return ours.Rate / theirs.Rate }
func byMedian(ours, theirs result) float64  { return theirs.MedianMS / ours.MedianMS }
func byLongest(ours, theirs result) float64 { return theirs.LongestMS / ours.LongestMS }
