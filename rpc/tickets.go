package rpc

import (
	"crypto/rand"
	"sync"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// Tickets names writes so that resending them is safe. A lane carries one write
// at a time, so a range keeps one result per lane: what it stores grows with the
// callers, not with the writes. The zero value is ready to use.
type Tickets struct {
	mu   sync.Mutex
	free []*kvpb.Ticket
}

// Take returns a ticket for one write and all its retries.
func (t *Tickets) Take(deadline hlc.Timestamp) *kvpb.Ticket {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.free) == 0 {
		client := make([]byte, kvpb.ClientIDBytes)
		_, _ = rand.Read(client) // never fails
		for lane := kvpb.Lanes - 1; lane >= 0; lane-- {
			t.free = append(t.free, &kvpb.Ticket{Client: client, Lane: uint32(lane)})
		}
	}
	ticket := t.free[len(t.free)-1]
	t.free = t.free[:len(t.free)-1]
	ticket.Sequence++
	ticket.Deadline = uint64(deadline)
	return ticket
}

// Return frees the ticket's lane, once its write will not be sent again.
func (t *Tickets) Return(ticket *kvpb.Ticket) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.free = append(t.free, ticket)
}
