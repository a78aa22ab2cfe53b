package mvcc

import (
	"runtime"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
)

// memTableBytes trades memory and the depth of the skiplist against the number
// of flushes, and so of L0 compactions.
const memTableBytes = 16 << 20

// Options returns Pebble options for a database of versions, tuned for many
// small writes and fast point reads. cacheBytes is what remains for the block
// cache after the memtables. The caller sets FS, Logger and DisableWAL.
func Options(cacheBytes int64) *pebble.Options {
	o := &pebble.Options{
		Comparer:                Comparer,
		BlockPropertyCollectors: []func() pebble.BlockPropertyCollector{collectTimes},
		// Named rather than "newest": an upgrade cannot be undone.
		FormatMajorVersion: pebble.FormatValueSeparation,
		// Pebble charges memtables to the cache. There are usually two: one
		// that takes writes, and one that is being flushed or awaits reuse.
		CacheSize:    cacheBytes + 2*memTableBytes,
		MemTableSize: memTableBytes,
		// Four overlapping flushes wait for a compaction, not two. That halves its cost.
		L0CompactionThreshold: 8,
		// A stalled write stalls every range on the node, so ride out bursts.
		MemTableStopWritesThreshold: 4,
		L0StopWritesThreshold:       24,
		CompactionConcurrencyRange: func() (lower, upper int) {
			return 1, max(1, min(4, runtime.GOMAXPROCS(0)/2))
		},
	}
	o.Levels[0].FilterPolicy = bloom.FilterPolicy(10) // deeper levels inherit it
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionFastest })
	o.Experimental.EnableColumnarBlocks = func() bool { return true }
	// Without a WAL, an ingest that is queued behind the memtables would return
	// before it is durable.
	o.Experimental.DisableIngestAsFlushable = func() bool { return true }
	// Compactions dominate the cost of a write. With values in blob files they
	// mostly move keys.
	o.Experimental.ValueSeparationPolicy = func() pebble.ValueSeparationPolicy {
		return pebble.ValueSeparationPolicy{
			Enabled:     true,
			MinimumSize: 200,
			// Past this a compaction copies values again, to keep scans local.
			MaxBlobReferenceDepth: 100,
			// Only collection makes garbage, and a full disk must not wait for its room.
			RewriteMinimumAge:  time.Second,
			TargetGarbageRatio: 0.2,
		}
	}
	return o
}
