package cluster

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

const (
	// DefaultMaxOffset suits clocks that NTP keeps, with room to spare.
	DefaultMaxOffset = 500 * time.Millisecond
	defaultRetention = 24 * time.Hour
	// keptTokenKeys is how many keys verify tokens, the one that signs included.
	keptTokenKeys = 16
)

// The keys of the system range.
var (
	// RecordKey holds the cluster's record.
	RecordKey = []byte("cluster")
	// SplitsKey counts the IDs that have been given to new ranges.
	SplitsKey = []byte("splits")
	// RetentionTimeKey holds the time that the retention counts back from.
	RetentionTimeKey = []byte("retention-time")
)

// Settings returns the cluster's, with the defaults filled in.
func Settings(record *peerpb.ClusterRecord) *kvpb.Settings {
	return &kvpb.Settings{Replicas: cmp.Or(record.Settings.GetReplicas(), 3), RetentionMs: cmp.Or(record.Settings.GetRetentionMs(), uint64(defaultRetention.Milliseconds()))}
}

// Configure changes the settings that are given.
func Configure(record *peerpb.ClusterRecord, given *kvpb.Settings) error {
	if n := given.Replicas; n != 0 && n != 3 && n != 5 {
		return kvpb.Invalid("a range can have 3 or 5 replicas, not %d", n)
	}
	if ms := given.RetentionMs; ms != 0 && (ms < 1000 || ms > uint64(kvpb.MaxTTL.Milliseconds())) {
		return kvpb.Invalid("the retention must be from one second to 100 years")
	}
	if given.SizeVT() > 0 {
		proto.Merge(record, &peerpb.ClusterRecord{Settings: given})
	}
	return nil
}

func newRecord(founder *peerpb.Member, maxOffset time.Duration) *peerpb.ClusterRecord {
	record := &peerpb.ClusterRecord{
		Id: strings.ToLower(rand.Text()[:16]), Version: 1, MaxOffsetNanos: int64(maxOffset), GossipKey: secret(),
	}
	RotateTokenKey(record)
	_ = Enrol(record, founder, nil) // the first name is free
	return record
}

func secret() []byte {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // never fails
	return key
}

// RotateTokenKey adds a key for signing session tokens.
func RotateTokenKey(record *peerpb.ClusterRecord) {
	key := &peerpb.TokenKey{Id: 1, Secret: secret()}
	if n := len(record.TokenKeys); n > 0 {
		key.Id = record.TokenKeys[n-1].Id + 1
	}
	record.TokenKeys = append(record.TokenKeys, key)
	record.TokenKeys = record.TokenKeys[max(0, len(record.TokenKeys)-keptTokenKeys):]
}

// Enrol adds a node to the record, or updates the member that has its UID. A name
// may be taken over from a member that is not alive, such as the node's wiped self.
func Enrol(record *peerpb.ClusterRecord, node *peerpb.Member, alive func(id uint64) bool) error {
	m := ByUID(record, node.Uid)
	if node.Name != "" && node.Name != m.GetName() {
		for _, other := range record.Members {
			if other.Name == node.Name && alive(other.Id) {
				return kvpb.Invalid("the name %q belongs to node %d, at %s", node.Name, other.Id, other.Address)
			} else if other.Name == node.Name {
				other.Name = fmt.Sprintf("%s~%d", other.Name, other.Id)
			}
		}
	}
	if m == nil {
		record.LastNodeId++
		m = &peerpb.Member{Id: record.LastNodeId, Uid: node.Uid, Name: freeName(record, record.LastNodeId)}
		record.Members = append(record.Members, m)
	}
	proto.Merge(m, &peerpb.Member{Name: node.Name, Address: node.Address, GossipAddress: node.GossipAddress})
	return nil
}

// MarkLeaving starts a member's decommissioning, provided that a majority of
// those who stay are in service.
func MarkLeaving(record *peerpb.ClusterRecord, id uint64, inService []uint64) error {
	staying, serving := 0, 0
	for _, m := range record.Members {
		if m.Id == id && m.Leaving {
			return nil
		}
		if m.Leaving = m.Leaving || m.Id == id; !m.Leaving {
			if staying++; slices.Contains(inService, m.Id) {
				serving++
			}
		}
	}
	if serving <= staying/2 {
		return kvpb.Errorf(kvpb.Error_CONDITION_FAILED, "that would lose the quorum: %d members would stay, and %d of them are in service. Add a node, or decommission the dead ones first", staying, serving)
	}
	return nil
}

func freeName(record *peerpb.ClusterRecord, id uint64) string {
	name := fmt.Sprintf("n%d", id)
	for find(record, func(m *peerpb.Member) bool { return m.Name == name }) != nil {
		name += "+"
	}
	return name
}

func find(record *peerpb.ClusterRecord, match func(*peerpb.Member) bool) *peerpb.Member {
	if i := slices.IndexFunc(record.GetMembers(), match); i >= 0 {
		return record.Members[i]
	}
	return nil
}

// ByUID returns a member, or nil.
func ByUID(record *peerpb.ClusterRecord, uid string) *peerpb.Member {
	return find(record, func(m *peerpb.Member) bool { return m.Uid == uid })
}

// ByID returns a member, or nil.
func ByID(record *peerpb.ClusterRecord, id uint64) *peerpb.Member {
	return find(record, func(m *peerpb.Member) bool { return m.Id == id })
}

// ByName returns the member with a name or, failing that, with that decimal ID, or nil.
func ByName(record *peerpb.ClusterRecord, name string) *peerpb.Member {
	if m := find(record, func(m *peerpb.Member) bool { return m.Name == name }); m != nil {
		return m
	}
	return find(record, func(m *peerpb.Member) bool { return fmt.Sprint(m.Id) == name })
}

// CheckMaxOffset refuses a node that was started with another max offset. 0 is "not given".
func CheckMaxOffset(given, clusters time.Duration) error {
	if given != 0 && given != clusters {
		return kvpb.Invalid("--max-offset is %v, but the cluster was founded with %v: leave the flag out", given, clusters)
	}
	return nil
}
