package gateway

import (
	"crypto/hmac"
	"crypto/sha256"
	"hash"
	"hash/crc32"
	"sync"
	"sync/atomic"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/replica"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// joinSession checks a token, and brings this node's clock past it. All that the
// call then stamps or begins is ordered after the session.
func (c *call) joinSession(text string) error {
	if text == "" {
		return nil
	}
	ring := c.keys.of(c.peers.Record())
	token, err := ring.verify(text)
	if token.Key > ring.newest && token.Cluster == ring.cluster {
		// Another node may have heard of a rotation first.
		if c.patience == Hurried {
			return replica.ErrWouldWait
		}
		if _, err := c.UpdateRecord(c.ctx, nil); err != nil {
			return err
		}
		ring = c.keys.of(c.peers.Record())
		token, err = ring.verify(text)
	}
	if err != nil {
		return err
	}
	if token.Timestamp <= c.floor {
		return nil
	}
	c.floor = token.Timestamp
	switch {
	case c.floor <= c.clock.Last():
		return nil
	case token.Key != ring.newest:
		return c.reach(c.floor) // an older key may have leaked
	}
	if _, err := c.clock.Update(c.floor); err != nil {
		return kvpb.Unavailable("%s cannot follow the session to %v: %v", c.peers.Name(c.peers.ID), c.floor, err)
	}
	return nil
}

// sign returns a token that covers ts and the call's session.
func (c *call) sign(ts hlc.Timestamp) string {
	return c.keys.of(c.peers.Record()).sign(max(ts, c.floor))
}

// keyrings holds the keyring of the latest record.
type keyrings struct{ latest atomic.Pointer[keyring] }

func (k *keyrings) of(record *peerpb.ClusterRecord) *keyring {
	ring := k.latest.Load()
	if ring == nil || ring.version != record.Version {
		ring = newKeyring(record)
		k.latest.Store(ring)
	}
	return ring
}

// keyring signs and verifies tokens with HMAC-SHA-256, cut to 128 bits.
type keyring struct {
	version uint64
	cluster uint32
	newest  uint32
	macs    map[uint32]*sync.Pool // of *mac, by key ID
	// verified is the last good token. A busy client sends the same many times.
	verified atomic.Pointer[verifiedToken]
}

type mac struct {
	hash.Hash
	scratch [sha256.Size]byte
}

type verifiedToken struct {
	text  string
	token kvpb.Token
}

func newKeyring(record *peerpb.ClusterRecord) *keyring {
	ring := &keyring{version: record.Version, cluster: crc32.ChecksumIEEE([]byte(record.Id)), macs: map[uint32]*sync.Pool{}}
	for _, key := range record.TokenKeys {
		ring.newest = key.Id
		ring.macs[key.Id] = &sync.Pool{New: func() any { return &mac{Hash: hmac.New(sha256.New, key.Secret)} }}
	}
	return ring
}

func (k *keyring) signature(t kvpb.Token) [16]byte {
	pool := k.macs[t.Key]
	m := pool.Get().(*mac)
	defer pool.Put(m)
	m.Reset()
	m.Write(t.AppendClaim(m.scratch[:0]))
	return [16]byte(m.Sum(m.scratch[:0]))
}

func (k *keyring) sign(ts hlc.Timestamp) string {
	t := kvpb.Token{Timestamp: ts, Cluster: k.cluster, Key: k.newest}
	t.Signature = k.signature(t)
	return t.String()
}

// verify also returns what a well-formed token claims when it refuses it.
func (k *keyring) verify(text string) (kvpb.Token, error) {
	if last := k.verified.Load(); last != nil && last.text == text {
		return last.token, nil
	}
	t, err := kvpb.ParseToken(text)
	switch {
	case err != nil:
		return t, err
	case t.Cluster != k.cluster:
		return t, kvpb.Errorf(kvpb.Error_BAD_TOKEN, "the token was issued by another cluster")
	case k.macs[t.Key] == nil:
		return t, kvpb.Errorf(kvpb.Error_BAD_TOKEN, "the token's key, %d, is retired or was never this cluster's: start a new session", t.Key)
	}
	if signature := k.signature(t); !hmac.Equal(signature[:], t.Signature[:]) {
		return t, kvpb.Errorf(kvpb.Error_BAD_TOKEN, "the token was altered: its signature does not match")
	}
	k.verified.Store(&verifiedToken{text, t})
	return t, nil
}
