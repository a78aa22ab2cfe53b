package client

import (
	"bytes"
	"errors"
	"slices"
	"sort"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/connectivity"

	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// router chooses the node for each attempt. Choosing takes no lock.
type router struct {
	config    Config
	cluster   cluster
	endpoints []*node
	turn      atomic.Uint64           // the endpoint in use, modulo their number
	routes    atomic.Pointer[[]route] // disjoint and in order; replaced whole
	closed    atomic.Bool
	tickets   [251]rpc.Tickets

	mu    sync.Mutex // guards nodes, and changes to routes and closed
	nodes map[string]*node
}

// route names the leader of a span. It is a hint: any node takes any call.
type route struct {
	span   *kvpb.Span
	leader *node
}

func newRouter(cfg Config) (*router, error) {
	if len(cfg.Endpoints) == 0 {
		return nil, kvpb.Invalid("no endpoints were given")
	}
	r := &router{config: cfg, cluster: cluster{started: time.Now()}, nodes: map[string]*node{}}
	r.routes.Store(new([]route))
	for _, address := range cfg.Endpoints {
		if r.nodes[address] != nil {
			continue
		}
		n, err := dial(address, cfg, &r.cluster)
		if err != nil {
			return nil, errors.Join(err, r.close())
		}
		r.nodes[address], r.endpoints = n, append(r.endpoints, n)
	}
	return r, nil
}

func (r *router) close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed.Swap(true) {
		return nil
	}
	var problems []error
	for _, n := range r.nodes {
		problems = append(problems, n.conn.Close())
	}
	return errors.Join(problems...)
}

func (r *router) endpoint(turn uint64) *node { return r.endpoints[turn%uint64(len(r.endpoints))] }

// current returns the endpoint that is used until it fails.
func (r *router) current() *node { return r.endpoint(r.turn.Load()) }

// after returns the endpoint that follows n.
func (r *router) after(n *node) *node { return r.endpoint(uint64(slices.Index(r.endpoints, n) + 1)) }

// nearest returns the first endpoint that works.
func (r *router) nearest() *node {
	for _, n := range r.endpoints {
		if n.working() {
			return n
		}
	}
	return r.current()
}

// leader returns the node that leads key, if that is known and works.
func (r *router) leader(key []byte) *node {
	if rt := r.route(key); rt != nil && rt.leader.working() {
		return rt.leader
	}
	return r.current()
}

// route returns the route that holds key, or nil.
func (r *router) route(key []byte) *route {
	rt, _ := r.find(key)
	return rt
}

// find also numbers the route, or the gap between two that holds key.
func (r *router) find(key []byte) (_ *route, number int) {
	routes := *r.routes.Load()
	i := sort.Search(len(routes), func(i int) bool { return bytes.Compare(routes[i].span.Start, key) > 0 })
	if i == 0 || !routes[i-1].span.Holds(key) {
		return nil, 2 * i
	}
	return &routes[i-1], 2*i - 1
}

// ticketsFor keeps a range's writes to a few lanes of one record, since each of its
// log entries stores every record that it touches whole.
func (r *router) ticketsFor(key []byte) *rpc.Tickets {
	_, number := r.find(key)
	return &r.tickets[number%len(r.tickets)]
}

// failed turns later attempts away from n. However many callers report the same
// endpoint, the turn moves once.
func (r *router) failed(n *node) {
	n.suspect.Store(true)
	if turn := r.turn.Load(); r.endpoint(turn) == n {
		r.turn.CompareAndSwap(turn, turn+1)
	}
	if leads := func(rt route) bool { return rt.leader == n }; slices.ContainsFunc(*r.routes.Load(), leads) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.replaceRoutes(leads)
	}
}

// learn takes in a node's hint of where a call should have gone.
func (r *router) learn(hint *kvpb.Route) {
	start, end := hint.Span.GetStart(), hint.Span.GetEnd()
	if rt := r.route(start); r.config.OnlyEndpoints || rt != nil && rt.leader.conn.Address() == hint.Address && bytes.Equal(rt.span.End, end) {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed.Load() {
		return
	}
	n := r.nodes[hint.Address]
	if n == nil {
		address := strings.Clone(hint.Address) // lets go of the reply
		var err error
		if n, err = dial(address, r.config, &r.cluster); err != nil {
			return // calls go on through the endpoints
		}
		r.nodes[address] = n
	}
	if n.conn.GetState() != connectivity.Ready {
		n.suspect.Store(true) // it may be out of our reach, and no call should wait to see
	}
	r.replaceRoutes(func(rt route) bool { return rt.span.Overlaps(hint.Span) }, route{&kvpb.Span{Start: bytes.Clone(start), End: bytes.Clone(end)}, n})
}

func (r *router) replaceRoutes(drop func(route) bool, add ...route) {
	routes := append(slices.DeleteFunc(slices.Clone(*r.routes.Load()), drop), add...)
	slices.SortFunc(routes, func(a, b route) int { return bytes.Compare(a.span.Start, b.span.Start) })
	r.routes.Store(&routes)
}
