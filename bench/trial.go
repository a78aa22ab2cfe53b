package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidemark-kv/tidemark/rpc"
)

// trial is one run of a workload on one system. It has a cluster to itself, so
// that no figure depends on which workloads came before.
type trial struct {
	workload workload
	system   *system
	number   int
	options  options
	scratch  string
}

func (t trial) String() string {
	return fmt.Sprintf("%s on %s, run %d of %d", t.workload.name, t.system.name, t.number, t.options.runs)
}

func (t trial) run(ctx context.Context) (_ result, err error) {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	c := &cluster{system: t.system, scratch: t.scratch, data: cmp.Or(t.workload.data, standard), died: abort}
	defer func() {
		// An interrupt or a server's death explains whatever else failed.
		if cause := context.Cause(ctx); cause != nil {
			err = cause
		}
		err = errors.Join(err, c.stop())
	}()
	if err := c.start(ctx, t.workload); err != nil {
		return result{}, err
	}
	if err := c.preload(ctx); err != nil {
		return result{}, fmt.Errorf("preloading: %w", err)
	}
	if keys := t.workload.splits; len(keys) > 0 {
		if err := c.stores[0].split(ctx, keys); err != nil {
			return result{}, fmt.Errorf("splitting: %w", err)
		}
	}
	var aging outcome
	if first := t.workload.after; first != nil {
		if err := c.connect(ctx, first.load); err != nil {
			return result{}, err
		}
		aging = first.load.drive(ctx, c, newWindow(t.options.durationOf(*first)))
	}
	// Connecting anew finds the leader again, in case the writes so far have moved it.
	if err := c.connect(ctx, t.workload.load); err != nil {
		return result{}, err
	}
	if prepare := t.workload.prepare; prepare != nil {
		if err := prepare(ctx, c); err != nil {
			return result{}, fmt.Errorf("preparing: %w", err)
		}
	}
	measured, beside, used, err := t.measure(ctx, c)
	if err == nil && t.workload.audit != nil {
		err = t.workload.audit(ctx, c)
	}
	if err != nil {
		return result{}, err
	}
	measured.addErrors(beside.tally)
	measured.addErrors(aging.tally)
	if measured.count() == 0 {
		return result{}, errors.Join(errors.New("no operation succeeded"), measured.firstErr)
	}
	if measured.errors > 0 && ctx.Err() == nil {
		log.Printf("  %d errors, such as: %v", measured.errors, measured.firstErr)
	}
	return newResult(measured, beside, used), nil
}

// measure applies the loads. Of the usage, memory is at the window's end, and the rest is over it.
func (t trial) measure(ctx context.Context, c *cluster) (measured, beside outcome, used usage, err error) {
	runtime.GC() // so that no run pays for the garbage of the last
	w := newWindow(t.options.durationOf(t.workload))
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		beside = t.workload.beside.drive(ctx, c, w)
		return nil
	})
	group.Go(func() error {
		measured = t.workload.load.drive(ctx, c, w)
		return nil
	})
	if during := t.workload.during; during != nil {
		ctx, cancel := context.WithDeadline(ctx, w.end)
		defer cancel()
		group.Go(func() error { return during(ctx, c) })
	}
	var before usage
	group.Go(func() (err error) {
		if err := rpc.Sleep(ctx, time.Until(w.start)); err != nil {
			return err
		}
		if t.workload.killLeader {
			c.killLeader()
		}
		if t.options.profileDir != "" && t.system == tidemark {
			for _, n := range c.running {
				group.Go(func() error { return saveProfile(ctx, n, w, t.profilePath(n, n == c.leader)) })
			}
		}
		before, err = c.usage()
		return err
	})
	if err = group.Wait(); err == nil {
		used, err = c.usage()
		used.cpuSeconds -= before.cpuSeconds
		used.sentBytes -= before.sentBytes
	}
	return measured, beside, used, err
}
