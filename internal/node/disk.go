package node

import (
	"context"

	"github.com/tidemark-kv/tidemark/internal/datadir"
	"github.com/tidemark-kv/tidemark/internal/disk"
	"github.com/tidemark-kv/tidemark/internal/placement"
)

// openDisk opens the data directory, and sets the reserve on its disk.
func (n *Node) openDisk() (*datadir.Dir, error) {
	n.space = disk.NewSpace(n.cfg.FS, n.cfg.Dir, n.cfg.Logger)
	n.cfg.FS = n.space.FS()
	dir, err := datadir.Open(n.cfg.FS, n.cfg.Dir)
	if err != nil {
		return nil, err
	}
	n.closers = append(n.closers, dir.Close)
	reserve, err := n.space.Reserve(n.cfg.ReserveBytes)
	if reserve != 0 {
		// The log also bounds what is not flushed yet, and the reserve must hold both.
		n.cfg.LogBytes = min(n.cfg.LogBytes, reserve/4)
	}
	return dir, err
}

// shedLeases gives away those of a node whose disk is full or stalled.
func (n *Node) shedLeases(ctx context.Context) error {
	if store := n.member.Load().store; store.Unfit() {
		placement.Shed(ctx, store, n.cfg.Logger)
	}
	return nil
}

// diskTrouble says what is wrong with the disk, if anything. m may be nil.
func (n *Node) diskTrouble(m *member) string {
	switch {
	case n.space.Full():
		return n.space.String()
	case m != nil && m.store.Unfit():
		return "the disk is stalled"
	}
	return ""
}

func (m *member) diskFull(node uint64) bool {
	if node == m.peers.ID {
		return m.store.Space.Full()
	}
	return m.peers.Status(node).DiskFull
}
