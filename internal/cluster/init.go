package cluster

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// Init has one node on the join list found a cluster, which the others then join.
//
// A founder needs pledges from a majority of the list and this node. A node
// pledges once, on disk, so among nodes that list each other there is at most one
// founder, however inits race or crash.
func (n *Newcomer) Init(ctx context.Context) (*kvpb.InitResponse, error) {
	if id := n.Dir.Identity().Cluster.GetId(); id != "" {
		return &kvpb.InitResponse{ClusterId: id}, nil
	}
	greetings, silent := n.Greet(ctx)
	var maxOffset int64
	for _, g := range greetings {
		if g.ClusterId != "" {
			return &kvpb.InitResponse{ClusterId: g.ClusterId}, nil
		}
		if maxOffset = cmp.Or(maxOffset, g.MaxOffsetNanos); g.MaxOffsetNanos != 0 && g.MaxOffsetNanos != maxOffset {
			return nil, kvpb.Invalid("the nodes were started with different values of --max-offset: %v and %v", time.Duration(maxOffset), time.Duration(g.MaxOffsetNanos))
		}
	}
	majority := len(n.seeds)/2 + 1
	if len(greetings) < majority {
		return nil, kvpb.Unavailable("founding needs %d of the %d nodes on the join list, and %d answered (%v)", majority, len(n.seeds), len(greetings), silent)
	}
	// Left out, it could make a majority with others that is apart from this one.
	// It is not the first choice for founder, since the others may not list it.
	unlisted := ""
	if !slices.ContainsFunc(greetings, func(g Greeting) bool { return g.Self.Uid == n.Self.Uid }) {
		conn, err := rpc.Dial(n.Self.Address, n.Dial)
		if err != nil {
			return nil, err
		}
		defer conn.Close()                        //nolint:errcheck // every call on it has been answered
		own, _ := n.greet(ctx, []*rpc.Conn{conn}) // without it, the majority is harder to reach
		greetings, majority, unlisted = slices.SortedFunc(slices.Values(append(greetings, own...)), byUID), (len(n.seeds)+1)/2+1, n.Self.Uid
	}
	founder, joiners, err := chooseFounder(greetings, majority, cmp.Or(time.Duration(maxOffset), DefaultMaxOffset), unlisted)
	if err != nil {
		return nil, err
	}
	// In order, stopping at a refusal, so that racing inits do not split the pledges.
	for _, g := range greetings {
		if g.PledgedTo != "" && g.PledgedTo != founder.Self.Uid {
			continue
		}
		if _, err := g.seed.Pledge(ctx, &peerpb.PledgeRequest{Founder: founder.Self.Uid}); err != nil {
			return nil, kvpb.Unavailable("%s: %s", g.Self.Address, kvpb.Describe(err))
		}
		majority--
	}
	if majority > 0 {
		return nil, kvpb.Unavailable("earlier inits chose different founders: start the other nodes on the join list, or wipe all of them")
	}
	if _, err := founder.seed.Found(ctx, &peerpb.FoundRequest{MaxOffsetNanos: maxOffset, Nodes: uint32(joiners)}); err != nil {
		return nil, kvpb.AsError(err)
	}
	hello, err := founder.seed.Hello(ctx, &peerpb.Empty{})
	return &kvpb.InitResponse{ClusterId: hello.GetClusterId(), Founded: true}, kvpb.AsError(err).Err()
}

// chooseFounder returns the node with the most pledges or, with none, the first
// listed one whose clock a majority agrees with. It also counts the nodes that agree.
func chooseFounder(greetings []Greeting, majority int, maxOffset time.Duration, unlisted string) (founder Greeting, agreeing int, _ error) {
	offsets := make([]hlc.Offset, len(greetings))
	pledges := map[string]int{}
	var chosen string
	for i, g := range greetings {
		offsets[i] = g.offset
		offsets[i].Node = uint64(i)
		if g.PledgedTo != "" {
			if pledges[g.PledgedTo]++; pledges[g.PledgedTo] > pledges[chosen] {
				chosen = g.PledgedTo
			}
		}
	}
	agree := hlc.Agreeing(offsets, hlc.Threshold(maxOffset))
	if len(agree) < majority {
		return founder, 0, kvpb.Unavailable("founding needs %d nodes whose clocks agree within %v, and only %d do", majority, hlc.Threshold(maxOffset), len(agree))
	}
	if chosen == "" {
		listed := slices.DeleteFunc(slices.Clone(agree), func(i uint64) bool { return greetings[i].Self.Uid == unlisted })
		return greetings[slices.Min(listed)], len(agree), nil
	}
	i := slices.IndexFunc(greetings, func(g Greeting) bool { return g.Self.Uid == chosen })
	if i < 0 {
		return founder, 0, kvpb.Unavailable("an earlier init chose a founder that does not answer: start it, or wipe all the nodes")
	}
	return greetings[i], len(agree), nil
}

// Pledge promises to back no other founder.
func (n *Newcomer) Pledge(founder string) error {
	return n.Dir.Update(func(id *peerpb.Identity) error {
		if id.Cluster != nil || id.PledgedTo != "" && id.PledgedTo != founder {
			return kvpb.Unavailable("another init came first")
		}
		id.PledgedTo = founder
		return nil
	})
}
