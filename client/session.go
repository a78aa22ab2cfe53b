package client

import (
	"strings"
	"sync/atomic"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// Session orders calls: each sees at least what the earlier ones wrote or read,
// on any replica. Only a read [At] a timestamp looks further back. A session is
// safe for concurrent use, and its token carries it between processes.
type Session struct{ floor atomic.Pointer[floor] }

// floor is the highest token that a session has met.
type floor struct {
	token     string
	timestamp hlc.Timestamp
	merged    bool // it came from the caller, so it may be another cluster's
}

// NewSession returns an empty session, for use with [WithSession].
func NewSession() *Session { return new(Session) }

// Token returns the session's token, which is safe in a cookie or a header. It
// is empty until the session has seen something.
func (s *Session) Token() string {
	if f := s.floor.Load(); f != nil {
		return f.token
	}
	return ""
}

// Merge makes the session cover token too, by keeping the higher of the two. The
// empty token covers nothing. A token that is damaged, or not of the same cluster
// as the session's, fails with [ErrBadToken] and changes nothing.
//
// Only a node can tell that a token is forged or not of its cluster. The
// session's calls then fail with ErrBadToken until [Session.Reset].
func (s *Session) Merge(token string) error {
	if token == "" {
		return nil
	}
	parsed, err := kvpb.ParseToken(token)
	if err != nil {
		return newError(err)
	}
	if !s.raise(token, parsed.Timestamp, true) {
		return newError(kvpb.Errorf(kvpb.Error_BAD_TOKEN, "the token and the session are of different clusters"))
	}
	return nil
}

// Reset empties the session, which gives up its guarantees about earlier calls.
func (s *Session) Reset() { s.floor.Store(nil) }

// advance takes in a node's token, whose timestamp is ts or, if ts is 0, in it.
func (s *Session) advance(token string, ts hlc.Timestamp) {
	if token == "" {
		return
	}
	if ts == 0 {
		parsed, _ := kvpb.ParseToken(token) // one of a later format is then never the highest
		ts = parsed.Timestamp
	}
	s.raise(token, ts, false)
}

// raise keeps the higher token. It reports false, and keeps the old one, if they
// are of different clusters: their timestamps then say nothing about each other.
func (s *Session) raise(token string, ts hlc.Timestamp, merged bool) bool {
	for {
		old := s.floor.Load()
		if old != nil && (merged || old.merged) && clusterOf(old.token) != clusterOf(token) {
			return false
		}
		// The clone lets go of the reply that the token is a part of.
		if old != nil && old.timestamp >= ts || s.floor.CompareAndSwap(old, &floor{strings.Clone(token), ts, merged}) {
			return true
		}
	}
}

func clusterOf(token string) uint32 {
	parsed, _ := kvpb.ParseToken(token) // a damaged token is of no cluster
	return parsed.Cluster
}
