package main

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"time"
)

const defaultDuration = 10 * time.Second

type options struct {
	workloads  []workload
	systems    []*system
	duration   time.Duration // 0 leaves it to each workload
	runs       int
	json       bool
	chart      string
	cpuProfile string
	profileDir string
}

// parseOptions reads the command line, and exits with code 2 if it is wrong.
func parseOptions() options {
	o := options{workloads: workloads, systems: []*system{tidemark, etcd}}
	subsetFlag(&o.workloads, "only", "the workloads to run", func(w workload) string { return w.name })
	subsetFlag(&o.systems, "systems", "the systems to run", func(s *system) string { return s.name })
	o.workloads = slices.DeleteFunc(slices.Clone(workloads), func(w workload) bool { return w.long })
	flag.DurationVar(&o.duration, "duration", 0, fmt.Sprintf("how long to measure each run (default %v, or %v for puts by 512 callers and for staleness)", defaultDuration, longDuration))
	flag.IntVar(&o.runs, "runs", 3, "report the median of this many runs")
	flag.BoolVar(&o.json, "json", false, "print a line of JSON per workload")
	flag.StringVar(&o.chart, "chart", "", "draw the ratios as SVG in `file`")
	flag.StringVar(&o.cpuProfile, "cpuprofile", "", "save the load generator's CPU profile in `file`")
	flag.StringVar(&o.profileDir, "profile", "", "save each Tidemark node's CPU profile of each run in `directory`")
	flag.Parse()
	switch {
	case flag.NArg() > 0:
		log.Printf("unexpected argument %q: choose workloads with -only", flag.Arg(0))
	case o.runs < 1:
		log.Print("-runs must be at least 1")
	case o.duration < 0:
		log.Print("-duration cannot be negative")
	default:
		return o
	}
	os.Exit(2)
	return o
}

// subsetFlag defines a flag that narrows *items to those that it names.
func subsetFlag[T any](items *[]T, flagName, usage string, name func(T) string) {
	all := *items
	var names []string
	for _, item := range all {
		names = append(names, name(item))
	}
	choices := strings.Join(names, ", ")
	flag.Func(flagName, usage+", as `names` with commas: "+choices, func(list string) error {
		wanted := strings.Split(list, ",")
		for _, w := range wanted {
			if !slices.Contains(names, w) {
				return fmt.Errorf("%q is not one of %s", w, choices)
			}
		}
		*items = slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !slices.Contains(wanted, name(item)) })
		return nil
	})
}

func (o options) durationOf(w workload) time.Duration {
	return cmp.Or(o.duration, w.duration, defaultDuration)
}
