package sim

import (
	"errors"
	"math/rand/v2"
	"path"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

// ErrSyncFailed is what a node ends with when a sync of its log fails.
var ErrSyncFailed = errors.New("simulated failure of a sync")

// A sync takes time even on a healthy disk, or no crash could fall between a write and its sync.
const minSync, syncJitter = 100 * time.Microsecond, 3 * time.Millisecond

// Disk slows and fails the syncs of one run of a node: those of the Raft log and of
// the clock's mark, on which every acknowledgement rests.
//
// It leaves Pebble's alone. Pebble panics or retries without a pause when one fails,
// and may hold a sync.Mutex meanwhile, whose waiters would stop the bubble's clock.
type Disk struct {
	stalledUntil atomic.Int64 // Unix nanoseconds
	failing      atomic.Bool
	failed       atomic.Bool
}

// Stall holds up the syncs that begin within a duration until it has passed.
func (d *Disk) Stall(duration time.Duration) {
	d.stalledUntil.Store(time.Now().Add(duration).UnixNano())
}

// SetFailing makes syncs fail, or work again.
func (d *Disk) SetFailing(failing bool) { d.failing.Store(failing) }

// Sound reports whether no sync has failed, and none is about to.
func (d *Disk) Sound() bool { return !d.failing.Load() && !d.failed.Load() }

func (d *Disk) inject(op errorfs.Op) error {
	isSync := op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData
	if !isSync || path.Base(op.Path) != "MARK" && path.Base(path.Dir(op.Path)) != "log" {
		return nil
	}
	time.Sleep(max(time.Until(time.Unix(0, d.stalledUntil.Load())), minSync+rand.N(syncJitter)))
	if d.failing.Load() {
		d.failed.Store(true)
		return ErrSyncFailed
	}
	return nil
}
