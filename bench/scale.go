package main

import (
	"bytes"
	"context"
	"errors"
	"log"
	"time"

	"github.com/tidemark-kv/tidemark/client"
)

// absence is how long a node misses puts at full speed, and how long gets are measured.
const absence = 10 * time.Second

// scale measures puts on much data. Its other figures go to the log.
func scale(name string, data dataset, duration time.Duration) workload {
	return workload{
		name: name, data: data, load: manyPuts, duration: duration, long: true,
		flags: []string{"--cache", "256MB", "--log-level", "debug"}, prepare: logGets, audit: logRecovery,
	}
}

func logGets(ctx context.Context, c *cluster) error {
	got := manyGets.drive(ctx, c, newWindow(absence))
	used, err := c.usage()
	log.Printf("  %.0f gets a second, in %d MB of memory; %d MB of data a node", got.rate(), used.residentBytes/1e6, c.diskMB("data"))
	return errors.Join(err, got.firstErr)
}

// logRecovery counts the elections so far, and times a node's return after a crash: at
// once, and then after it has missed many writes.
func logRecovery(ctx context.Context, c *cluster) error {
	elections := 0
	for _, n := range c.running {
		elections += bytes.Count(n.log(), []byte(`msg="no longer leading" range=`)) - bytes.Count(n.log(), []byte("handover=true"))
	}
	log.Printf("  %d leaders were deposed", elections)
	n := c.follower()
	n.kill()
	took, err := c.timeReturn(ctx, n)
	if err != nil {
		return err
	}
	log.Printf("  a node was up to date %v after a crash", took)
	n.kill()
	missed := manyPuts.drive(ctx, c, newWindow(absence))
	took, err = c.timeReturn(ctx, n)
	log.Printf("  a node that missed %.0f puts was up to date after %v", missed.count(), took)
	return errors.Join(err, missed.firstErr)
}

// timeReturn starts a node, and waits until it serves every range as of that moment.
func (c *cluster) timeReturn(ctx context.Context, n *node) (_ time.Duration, err error) {
	kv := c.stores[0].(*tidemarkStore).leader
	ranges, rangesErr := kv.Ranges(ctx)
	now, nowErr := kv.Now(ctx)
	own, dialErr := dialTidemark(n)
	if err := errors.Join(rangesErr, nowErr, dialErr); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, own.Close()) }()
	began := time.Now()
	if err := n.start(ctx, c.died); err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*setupTimeout)
	defer cancel()
	for _, r := range ranges.Ranges {
		if err := await(ctx, func(ctx context.Context) error {
			_, err := own.Get(ctx, max(string(r.Span.GetStart()), keyID(0).String()), client.At(now), client.LocalOnly())
			return err
		}); err != nil {
			return 0, err
		}
	}
	return time.Since(began).Round(10 * time.Millisecond), nil
}
