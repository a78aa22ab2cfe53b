package node

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/cluster"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

const (
	// A range that changes is collected passesPerRetention times in each retention.
	passesPerRetention = 4
	// systemRetention is that of the system range, which nobody reads in the past.
	systemRetention = 10 * time.Minute
	// A reader keeps its history for holdPeriod to twice that after each page, but for
	// at most longestHold past the retention.
	holdPeriod  = 30 * time.Second
	longestHold = time.Hour
	// timeSpeed is how much faster than running time the retention's own time may pass.
	timeSpeed = 4
)

// collector collects the ranges that its node leads.
type collector struct {
	n *Node
	m *member
	// On the boot clock.
	advanced, looked time.Duration
	// passed gives the timestamp that each range, by ID, was last collected at. 0 stands for the markers.
	passed map[uint64]hlc.Timestamp
}

// retention returns the cluster's, and how often to look at the time for it.
func (m *member) retention() (retention, every time.Duration) {
	retention = time.Duration(cluster.Settings(m.peers.Record()).RetentionMs) * time.Millisecond
	return retention, min(retention, systemRetention) / (4 * passesPerRetention)
}

// advance has the system range's leader move the retention's time.
func (c *collector) advance(ctx context.Context) error {
	now := c.n.source.Boot()
	if _, every := c.m.retention(); now-c.advanced < every {
		return nil
	}
	// Bounded, since a machine that slept may have woken up to a wrong date.
	elapsed := min(now-c.advanced, systemRetention)
	if c.advanced = now; !c.m.leadsSystem() {
		return nil
	}
	_, err := c.m.gateway.RetentionTime(ctx, timeSpeed*elapsed)
	return err
}

func (c *collector) collect(ctx context.Context) error {
	m, now := c.m, c.n.source.Boot()
	retention, every := m.retention()
	if now-c.looked < every {
		return nil
	}
	c.looked = now
	present, err := m.gateway.RetentionTime(ctx, 0)
	if err != nil {
		return err
	}
	horizon := present.Add(-retention)
	horizon = min(horizon, max(m.gateway.OldestInUse(ctx), horizon.Add(-longestHold)))
	due := func(id uint64, before hlc.Timestamp, retention time.Duration) bool {
		return before.Sub(c.passed[id]) >= retention/passesPerRetention
	}
	for _, r := range m.store.Replicas() {
		st, before, retention := r.State(), horizon, retention
		if !forUsers(st.Range) {
			before, retention = present.Add(-systemRetention), systemRetention
		}
		id := st.Range.Id
		if hlc.Timestamp(max(st.LastWrite, st.LastMarker)) <= c.passed[id] || !due(id, before, retention) || r.Leader() != m.peers.ID {
			continue
		}
		_, reached, failure := r.Collect(ctx, before)
		if err = errors.Join(err, failure); failure == nil {
			c.passed[id] = reached
		}
	}
	if due(0, horizon, retention) {
		c.passed[0], err = horizon, errors.Join(err, m.store.PruneMarkers(ctx, horizon))
	}
	return err
}

// quietLog is the most that the Raft log grows between two looks at an idle node.
const quietLog = 1 << 20

// reclaimer returns a chore that gives back the disk space of what was collected.
func (m *member) reclaimer() func(context.Context) error {
	var logSize int64
	return func(ctx context.Context) error {
		err := m.store.Reclaim(ctx)
		away := slices.ContainsFunc(m.peers.Record().Members, func(other *peerpb.Member) bool { return !m.peers.Alive(other.Id) })
		if size := m.store.LogSize(); !away && size >= logSize && size-logSize < quietLog {
			err = errors.Join(err, m.store.TrimLog())
		}
		logSize = m.store.LogSize()
		return err
	}
}
