package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/datadir"
	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

const (
	joinInterval = 100 * time.Millisecond
	helloTimeout = time.Second
	joinTimeout  = 10 * time.Second
)

// Local describes this node.
type Local struct {
	Dir *datadir.Dir
	// Self holds the node's UID and addresses, and its name if one was given.
	Self *peerpb.Member
	// MaxOffset is 0 if it was not given.
	MaxOffset time.Duration
	Source    hlc.Source
	Dial      rpc.DialOptions
	Logger    *slog.Logger
}

// Newcomer talks to the nodes on the join list, before and without membership.
type Newcomer struct {
	Local
	seeds  []*rpc.Conn
	status atomic.Pointer[hlc.Status]
}

// NewNewcomer dials the join list, which may be empty and may name this node.
func NewNewcomer(local Local, join []string) (*Newcomer, error) {
	n := &Newcomer{Local: local}
	n.status.Store(&hlc.Status{State: hlc.Starting, Reason: "it is opening its data"})
	for _, address := range slices.Compact(slices.Sorted(slices.Values(join))) {
		conn, err := rpc.Dial(address, local.Dial)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("--join: %w", err), n.Close())
		}
		n.seeds = append(n.seeds, conn)
	}
	return n, nil
}

// Close closes the connections.
func (n *Newcomer) Close() (err error) {
	for _, conn := range n.seeds {
		err = errors.Join(err, conn.Close())
	}
	return err
}

// Status says why the node is not a member yet.
func (n *Newcomer) Status() hlc.Status { return *n.status.Load() }

// Hello describes this node to a stranger.
func (n *Newcomer) Hello() *peerpb.HelloResponse {
	identity := n.Dir.Identity()
	return &peerpb.HelloResponse{
		Self: n.Self, ClusterId: identity.Cluster.GetId(), PledgedTo: identity.PledgedTo,
		WallNanos:      n.Source.Wall().UnixNano(),
		MaxOffsetNanos: cmp.Or(identity.Cluster.GetMaxOffsetNanos(), int64(n.MaxOffset)),
	}
}

// Greeting is a seed's answer to Hello.
type Greeting struct {
	*peerpb.HelloResponse
	seed   peerpb.BootstrapClient
	offset hlc.Offset
}

func byUID(a, b Greeting) int { return cmp.Compare(a.Self.GetUid(), b.Self.GetUid()) }

// Greet returns the answers of the distinct nodes on the join list, by UID, and
// the reason why one of the others gave none.
func (n *Newcomer) Greet(ctx context.Context) ([]Greeting, error) { return n.greet(ctx, n.seeds) }

func (n *Newcomer) greet(ctx context.Context, seeds []*rpc.Conn) (greetings []Greeting, silent error) {
	ctx, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	var mu sync.Mutex
	var calls sync.WaitGroup
	for _, conn := range seeds {
		calls.Go(func() {
			seed, sent := peerpb.NewBootstrapClient(conn), n.Source.Boot()
			hello, err := seed.Hello(ctx, &peerpb.Empty{})
			sample := hlc.Sample{Wall: time.Unix(0, hello.GetWallNanos()), Sent: sent, Received: n.Source.Boot()}
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				silent = fmt.Errorf("%s: %s", conn.Address(), kvpb.Describe(err))
			} else {
				greetings = append(greetings, Greeting{hello, seed, sample.Offset(n.Source)})
			}
		})
	}
	calls.Wait()
	slices.SortFunc(greetings, byUID)
	return slices.CompactFunc(greetings, func(a, b Greeting) bool { return byUID(a, b) == 0 }), silent
}

// Await returns once the node has a cluster: at once if it had one or has no join
// list, and otherwise when it has joined or has been told to found one. It calls
// onChange with each new reason for waiting.
func (n *Newcomer) Await(ctx context.Context, onChange func(hlc.Status)) error {
	if len(n.seeds) == 0 {
		if err := n.Found(n.MaxOffset); err != nil {
			return err
		}
	}
	for n.Dir.Identity().Cluster == nil {
		status, err := n.tryJoin(ctx)
		if err != nil {
			return err
		}
		if n.Dir.Identity().Cluster != nil {
			break
		}
		// The reason may hold a measurement, so it is logged only with a new state.
		if old := n.status.Swap(&status); old.State != status.State || status.State == hlc.Starting && *old != status {
			n.Logger.Info("not a member yet", "reason", status.Reason)
			onChange(status)
		}
		if err := rpc.Sleep(ctx, joinInterval); err != nil {
			return err
		}
	}
	return CheckMaxOffset(n.MaxOffset, time.Duration(n.Dir.Identity().Cluster.MaxOffsetNanos))
}

// tryJoin returns why the node has not joined, or an error if it never will.
func (n *Newcomer) tryJoin(ctx context.Context) (hlc.Status, error) {
	status := hlc.Status{State: hlc.Starting, Reason: "no node on its join list belongs to a cluster: run `kvctl init` to found one"}
	greetings, silent := n.Greet(ctx)
	if len(greetings) <= len(n.seeds)/2 && silent != nil {
		status.Reason = fmt.Sprintf("it is waiting for the nodes on its join list (%v)", silent)
	}
	others, disagreeing := len(n.seeds), 0
	var disagreement string
	for _, g := range greetings {
		if g.Self.Uid == n.Self.Uid {
			others--
			continue
		}
		if g.ClusterId == "" {
			continue
		}
		maxOffset := time.Duration(g.MaxOffsetNanos)
		if err := CheckMaxOffset(n.MaxOffset, maxOffset); err != nil {
			return status, err
		}
		// As a member it would count against a majority that it cannot be part of.
		if threshold := hlc.Threshold(maxOffset); g.offset.Offset.Abs()-g.offset.Error > threshold {
			disagreeing++
			disagreement = fmt.Sprintf("it cannot join: the clock of %s is %v from its own, and the threshold is %v",
				g.Self.Address, g.offset.Offset.Round(time.Millisecond), threshold)
			status.Reason = fmt.Sprintf("it cannot join through %s, whose clock is more than %v from its own", g.Self.Address, threshold)
			continue
		}
		call, cancel := context.WithTimeout(ctx, joinTimeout)
		record, err := g.seed.Join(call, n.Self)
		cancel()
		switch refusal := kvpb.AsError(err); {
		case err == nil:
			return status, n.enter(record, false)
		case refusal.Code == kvpb.Error_INVALID:
			return status, refusal
		default:
			status.Reason = fmt.Sprintf("joining through %s: %v", g.Self.Address, refusal)
		}
	}
	// Short of a majority, the bad clock may well be the member's.
	if disagreeing > others/2 {
		status = hlc.Status{State: hlc.Violation, Reason: disagreement}
	}
	return status, nil
}

// Found makes this node a cluster of one, unless it has a cluster.
func (n *Newcomer) Found(maxOffset time.Duration) error {
	if n.Dir.Identity().Cluster != nil {
		return nil
	}
	return n.enter(newRecord(n.Self, cmp.Or(maxOffset, DefaultMaxOffset)), true)
}

// enter stores a node's first record. Of two that race, the first stays.
func (n *Newcomer) enter(record *peerpb.ClusterRecord, founding bool) error {
	return n.Dir.Update(func(id *peerpb.Identity) error {
		if id.Cluster == nil {
			id.Cluster, id.Founding = record, founding
		}
		return nil
	})
}
