package main

import (
	"context"
	"io/fs"
	"log"
	"path/filepath"
	"slices"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

const samplePeriod = 30 * time.Second

func keepOneMinute(ctx context.Context, c *cluster) error {
	_, err := c.stores[0].(*tidemarkStore).leader.Configure(ctx, &kvpb.Settings{RetentionMs: uint64(time.Minute.Milliseconds())})
	return err
}

// diskMB returns the size of one of the folders of a node, on average.
func (c *cluster) diskMB(folder string) (mb int64) {
	for _, n := range c.running {
		// Files come and go during the walk.
		_ = filepath.WalkDir(filepath.Join(n.dir, folder), func(_ string, entry fs.DirEntry, err error) error {
			if err == nil {
				if info, err := entry.Info(); err == nil {
					mb += info.Size()
				}
			}
			return nil
		})
	}
	return mb / int64(len(c.running)) / 1e6
}

// logDiskAndReads shows how disk use and the latency of a reader develop.
func logDiskAndReads(ctx context.Context, c *cluster) error {
	reader, began := newCaller(c.stores[0], c.data), time.Now()
	for {
		var latencies [2][]time.Duration
		for end := time.Now().Add(samplePeriod); time.Now().Before(end); {
			for i, read := range []operation{gets(store.get), scan} {
				start := time.Now()
				err := read(ctx, reader)
				if latencies[i] = append(latencies[i], time.Since(start)); rpc.Sleep(ctx, 50*time.Millisecond) != nil {
					return nil
				} else if err != nil {
					return err
				}
			}
		}
		slices.Sort(latencies[0])
		slices.Sort(latencies[1])
		ranges, err := c.stores[0].(*tidemarkStore).leader.Ranges(context.WithoutCancel(ctx))
		if err != nil {
			return err
		}
		var stored uint64
		for _, r := range ranges.Ranges {
			stored += r.Bytes
		}
		log.Printf("  at %v: %d MB of versions in %d ranges; %d MB of data and %d MB of log a node; median get %.1f ms, scan %.1f ms",
			time.Since(began).Round(time.Second), stored/1e6, len(ranges.Ranges),
			c.diskMB("data"), c.diskMB("log"), milliseconds(percentile(latencies[0], 50)), milliseconds(percentile(latencies[1], 50)))
	}
}

func deleteEverything(ctx context.Context, c *cluster) error {
	_, err := c.stores[0].(*tidemarkStore).leader.DeleteSpan(ctx, client.Span{})
	for began := time.Now(); err == nil && time.Since(began) < 4*samplePeriod; {
		err = rpc.Sleep(ctx, samplePeriod/2)
		log.Printf("  %v after deleting everything: %d MB of data and %d MB of log a node", time.Since(began).Round(time.Second), c.diskMB("data"), c.diskMB("log"))
	}
	return err
}
