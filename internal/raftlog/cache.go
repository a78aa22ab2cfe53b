package raftlog

import "go.etcd.io/raft/v3/raftpb"

const (
	// cacheBytes covers entries from being written until they are applied and
	// replicated. Only a lagging follower or a restart reads from disk.
	cacheBytes = 8 << 20
	// entryOverhead is roughly the memory of a cached entry beyond its data.
	entryOverhead = 160
)

// cache decides which slots keep their entry in memory: the most recently
// written ones, over all groups.
type cache struct {
	limit, used int64
	queue       []cacheItem // oldest first
}

// cacheItem stays queued, and charged, even if its entry leaves the log.
type cacheItem struct {
	group *Group
	index uint64
	entry *raftpb.Entry
}

func (item cacheItem) cost() int64 {
	return int64(len(item.entry.GetData())) + entryOverhead
}

func (c *cache) add(g *Group, index uint64, e *raftpb.Entry) {
	g.slot(index).cached = e
	item := cacheItem{g, index, e}
	c.queue = append(c.queue, item)
	c.used += item.cost()
	for c.used > c.limit {
		c.evictOldest()
	}
}

func (c *cache) evictOldest() {
	item := c.queue[0]
	c.queue[0] = cacheItem{}
	c.queue = c.queue[1:]
	c.used -= item.cost()
	if s := item.group.slot(item.index); s != nil && s.cached == item.entry {
		s.cached = nil
	}
}
