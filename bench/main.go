// Command bench measures Tidemark beside etcd, on Linux:
//
//	go -C bench run .
//	go -C bench run . -only put-512,get-512 -systems tidemark -runs 1 -profile /tmp/profiles
//
// Each run of a workload gets a new cluster of three processes on loopback, with
// 100,000 keys of 16 bytes and values of 256, unless it says otherwise. The data lives
// under TMPDIR, which must be on a real disk for syncs to count. The exit code is 1 if any operation
// failed or read a wrong value.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime/debug"
	"runtime/pprof"
	"slices"
	"syscall"
)

func main() {
	log.SetFlags(0)
	opts := parseOptions()
	// The generator's heap is small, so by default it would collect all the time,
	// on cores that the servers need.
	debug.SetGCPercent(400)
	// A closed output must not end the process before it has cleaned up.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, opts)
	stop()
	if err != nil {
		log.Fatal("bench: ", err)
	}
}

func run(ctx context.Context, opts options) (err error) {
	scratch, err := os.MkdirTemp("", "tidemark-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	for _, sys := range opts.systems {
		err := sys.server.build(ctx, scratch)
		if err == nil && slices.ContainsFunc(opts.workloads, func(w workload) bool { return w.cli }) {
			err = sys.cli.build(ctx, scratch)
		}
		if err != nil {
			return err
		}
	}
	if opts.cpuProfile != "" {
		file, createErr := os.Create(opts.cpuProfile)
		if createErr != nil {
			return createErr
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	write := writeTable
	if opts.json {
		write = writeJSON
	}
	rows, err := compareAll(ctx, opts, scratch)
	if opts.chart != "" {
		err = errors.Join(err, os.WriteFile(opts.chart, chart(rows), 0o644))
	}
	return errors.Join(err, write(os.Stdout, rows))
}

// compareAll returns the rows that it finished, even with an error.
func compareAll(ctx context.Context, opts options, scratch string) (rows []row, err error) {
	failures := 0
	for _, w := range opts.workloads {
		if w.atHalfPeak && slices.Contains(opts.systems, etcd) {
			peak, err := trial{workload: w, system: etcd, options: opts, scratch: scratch}.run(ctx)
			if err != nil {
				return rows, fmt.Errorf("finding etcd's peak for %s: %w", w.name, err)
			}
			w.load.perSecond = int(peak.Rate / 2)
		} else if w.atHalfPeak {
			continue
		}
		runs := map[*system][]result{}
		for run := 1; run <= opts.runs; run++ {
			// Taking turns spreads the machine's slow spells over both systems.
			for _, sys := range opts.systems {
				if !w.runsOn(sys) {
					continue
				}
				t := trial{workload: w, system: sys, number: run, options: opts, scratch: scratch}
				log.Print(t)
				r, err := t.run(ctx)
				if err != nil {
					return rows, fmt.Errorf("%v: %w", t, err)
				}
				runs[sys] = append(runs[sys], r)
				failures += r.Errors
			}
		}
		rows = append(rows, newRow(w, summarize(runs[tidemark]), summarize(runs[etcd])))
	}
	if failures > 0 {
		return rows, fmt.Errorf("%d operations failed", failures)
	}
	return rows, nil
}
