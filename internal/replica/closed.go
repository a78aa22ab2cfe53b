package replica

import "github.com/tidemark-kv/tidemark/hlc"

// maxNotices bounds what a lagging follower remembers.
const maxNotices = 8

// closed tracks the timestamp at or below which a replica's data is final.
type closed struct {
	timestamp hlc.Timestamp
	// waiting holds the notices whose index is not applied yet, oldest first.
	waiting []notice
}

// notice is a leader's word that nothing is stamped at or below timestamp after
// the committed entry at index.
type notice struct {
	timestamp hlc.Timestamp
	index     uint64
}

// add notes a notice. A full list loses its newest rather than its oldest, so a
// follower that always lags still moves on.
func (c *closed) add(n notice, applied uint64) {
	c.waiting = append(c.waiting[:min(len(c.waiting), maxNotices-1)], n)
	c.advance(applied, 0)
}

// advance is told the applied index, and the timestamp that its entry closed.
func (c *closed) advance(applied uint64, byEntry hlc.Timestamp) {
	c.timestamp = max(c.timestamp, byEntry)
	kept := c.waiting[:0]
	for _, n := range c.waiting {
		if n.index <= applied {
			c.timestamp = max(c.timestamp, n.timestamp)
		} else {
			kept = append(kept, n)
		}
	}
	c.waiting = kept
}
