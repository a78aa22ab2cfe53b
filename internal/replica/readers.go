package replica

import (
	"errors"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tidemark-kv/tidemark/mvcc"
)

// maxIdleReaders bounds the iterators that wait for reuse.
const maxIdleReaders = 16

// readers reuses iterators for as long as the engine does not change. Opening
// one costs about as much as the read itself.
type readers struct {
	db *pebble.DB

	mu    sync.Mutex // guards the rest
	epoch uint64
	idle  []*mvcc.Reader
}

// with calls read with a reader that sees all that came before the last invalidate.
func (p *readers) with(read func(*mvcc.Reader) error) (err error) {
	var r *mvcc.Reader
	p.mu.Lock()
	epoch := p.epoch
	if n := len(p.idle); n > 0 {
		r, p.idle = p.idle[n-1], p.idle[:n-1]
	}
	p.mu.Unlock()
	if r == nil {
		if r, err = mvcc.NewReader(p.db); err != nil {
			return err
		}
	}
	err = read(r)

	p.mu.Lock()
	keep := err == nil && epoch == p.epoch && len(p.idle) < maxIdleReaders
	if keep {
		p.idle = append(p.idle, r)
	}
	p.mu.Unlock()
	if keep {
		return nil
	}
	return errors.Join(err, r.Close())
}

// invalidate must come between a change to the engine and any word of it.
func (p *readers) invalidate() (err error) {
	p.mu.Lock()
	p.epoch++
	idle := p.idle
	p.idle = nil
	p.mu.Unlock()
	for _, r := range idle {
		err = errors.Join(err, r.Close())
	}
	return err
}
