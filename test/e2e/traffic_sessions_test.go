package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/test/check"
	"github.com/tidemark-kv/tidemark/test/load"
)

// replicaTimeout is how long a session waits for one replica before it asks another.
const replicaTimeout = 200 * time.Millisecond

// What sessions count as successes.
const (
	sessionWrite        = "session write"
	sessionRead         = "session read"
	sessionFollowerRead = "session read on a follower"
)

// sessionTraffic is many sessions, each of which counts up a key of its own and
// reads on random replicas.
type sessionTraffic struct {
	*workers
	sessions []*session

	// lastWrite is the timestamp of a write that has just been acknowledged.
	lastWrite atomic.Uint64
}

// session is one worker's state.
type session struct {
	token *client.Session
	key   string
	acks  []time.Duration // of the values 1, 2, ...
	steps []check.Step
}

func (c *cluster) startSessions(count int, thinkTime time.Duration) *sessionTraffic {
	tr := &sessionTraffic{workers: c.newWorkers()}
	for i := range count {
		tr.sessions = append(tr.sessions, &session{token: client.NewSession(), key: fmt.Sprintf("session/%04d", i)})
	}
	for i, s := range tr.sessions {
		neighbour := tr.sessions[(i+1)%count].key
		tr.repeat(func(rng *rand.Rand) error {
			time.Sleep(load.UpTo(rng, thinkTime))
			ctx, cancel := context.WithTimeout(c.t.Context(), patience)
			defer cancel()
			if err := tr.write(ctx, s); err != nil {
				return err
			}
			err := tr.read(ctx, rng, s, s.key)
			// With no write between these, only the first one's token holds up the second.
			if rng.IntN(8) == 0 {
				err = errors.Join(err, tr.read(ctx, rng, s, neighbour), tr.read(ctx, rng, s, neighbour))
			}
			return err
		})
	}
	return tr
}

func (tr *sessionTraffic) write(ctx context.Context, s *session) error {
	value := int64(len(s.acks)) + 1
	result, err := tr.client.Put(ctx, s.key, load.Encode(value), client.WithSession(s.token))
	if err != nil {
		return fmt.Errorf("writing %s: %w", s.key, err)
	}
	s.acks = append(s.acks, now())
	s.steps = append(s.steps, check.Step{Key: s.key, Wrote: true, Value: value, Timestamp: result.Timestamp})
	tr.lastWrite.Store(uint64(result.Timestamp))
	tr.successes.add(sessionWrite)
	return nil
}

// read asks random replicas until one answers. Its bound is so loose that only the
// token keeps the answer fresh.
func (tr *sessionTraffic) read(ctx context.Context, rng *rand.Rand, s *session, key string) error {
	for {
		attempt, cancel := context.WithTimeout(ctx, replicaTimeout)
		item, err := pick(rng, tr.nodes).client.Get(attempt, key, client.MaxStaleness(time.Hour), client.WithSession(s.token))
		cancel()
		if errors.Is(err, client.ErrUnavailable) && ctx.Err() == nil {
			continue
		}
		found, err := load.VersionOf(item, err)
		if err != nil {
			return fmt.Errorf("reading %s: %w", key, err)
		}
		s.steps = append(s.steps, check.Step{Key: key, Value: found.Value, Timestamp: item.Read.Timestamp})
		tr.successes.add(sessionRead)
		if item.Read.Follower {
			tr.successes.add(sessionFollowerRead)
		}
		return nil
	}
}

// finish stops the traffic, and adds its record to h.
func (tr *sessionTraffic) finish(h *check.History) {
	tr.stop()
	h.Acks = map[string][]time.Duration{}
	for _, s := range tr.sessions {
		h.Acks[s.key], h.Sessions = s.acks, append(h.Sessions, s.steps)
	}
}
