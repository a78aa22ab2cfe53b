package sim

import (
	"context"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/test/check"
	"github.com/tidemark-kv/tidemark/test/load"
)

const (
	// timelineEditors sets the cost of the seeds that run the timeline.
	timelineEditors = 3
	// retention outlasts a seed, whose counters are checked against all their versions in the end.
	retention = 24 * time.Hour
)

// startTimeline starts the workers of the timeline and the locks.
func (w *world) startTimeline() {
	tr := w.traffic
	site := load.Site{
		Client: w.clients[0], Door: tr.anyDoor, ThinkTime: thinkTime, Count: tr.count,
		Now:  func() time.Duration { return time.Since(tr.began) },
		Wall: func() time.Time { return time.Now().Add(time.Duration(w.era.Load()) - w.climate.skew) },
		Wild: w.climate.wild != noneWild,
	}
	// No clock is behind this time, so no edit lands below it.
	from := hlc.FromTime(site.Wall()) - 1
	tr.timeline, tr.locks = load.NewTimeline(site, retention, from), load.NewLocks(site, tr.fencedIncrement)
	for _, step := range append(tr.timeline.Steps(timelineEditors), tr.locks.Steps()...) {
		random := w.fork()
		tr.workers.Go(func() {
			for tr.running.Err() == nil {
				if err := step(context.Background(), random); err != nil {
					tr.surprise("timeline and locks", err)
				}
			}
		})
	}
}

func (tr *traffic) fencedIncrement(kv *client.Client, timeout time.Duration, fence check.Fence) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	op, err := tr.perform(ctx, kv, check.Operation{Verb: check.Increment, Key: counterPrefix + fence.Lock, Fence: fence})
	if tr.count(load.KindOf(op, err)); excused(err) || tr.overtaken(err) {
		return nil
	}
	return load.Unless(err, client.ErrFenced)
}
