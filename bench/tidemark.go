package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

const stalenessBound = time.Second

var tidemark = &system{
	name: "tidemark", server: program{"kvnode", "..", "./cmd/kvnode"}, cli: program{"kvctl", "..", "./cmd/kvctl"},
	cliGet:    func(n *node, key string) []string { return []string{"-e", n.address(clientPort), "get", key} },
	cliExport: func(n *node) []string { return []string{"-e", n.address(clientPort), "export", "key-", "--prefix"} },
	args:      tidemarkArgs, findLeader: findTidemarkLeader, connect: connectTidemark,
	clients: func(int) int { return 1 }, // callers that share one are batched
}

func tidemarkArgs(n *node, all []*node) []string {
	var join []string
	for _, peer := range all {
		join = append(join, peer.address(clientPort))
	}
	return []string{"start", "--data", n.dir, "--listen", n.address(clientPort), "--name", n.name, "--join", strings.Join(join, ","), "--certs", n.certs}
}

func dialTidemark(n *node) (*client.Client, error) {
	creds, err := credentialsFor(n)
	if err != nil {
		return nil, err
	}
	return client.New(client.Config{Endpoints: []string{n.address(clientPort)}, Credentials: creds})
}

func credentialsFor(n *node) (credentials.TransportCredentials, error) {
	config, err := n.clientTLS()
	if config == nil {
		return insecure.NewCredentials(), err
	}
	return credentials.NewTLS(config), nil
}

func findTidemarkLeader(ctx context.Context, all []*node) (_ *node, err error) {
	c, err := dialTidemark(all[0])
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	if _, err := c.Init(ctx); err != nil {
		return nil, err
	}
	resp, err := c.Ranges(ctx)
	if err != nil {
		return nil, err
	}
	for _, r := range resp.Ranges {
		if i := slices.IndexFunc(all, func(n *node) bool { return n.name == r.Leader }); i >= 0 && len(r.Replicas) == len(all) {
			return all[i], nil
		}
	}
	return nil, fmt.Errorf("no range has a leader and %d replicas: %v", len(all), resp)
}

// tidemarkStore's two clients have a session each, so a follower read gets no
// help from the token of a write.
type tidemarkStore struct {
	leader, follower *client.Client
	stockConn        *grpc.ClientConn
	stock            kvpb.KVClient
}

func connectTidemark(leader, follower *node) (_ store, err error) {
	creds, err := credentialsFor(leader)
	if err != nil {
		return nil, err
	}
	s := new(tidemarkStore)
	if s.leader, err = dialTidemark(leader); err != nil {
		return nil, err
	}
	if s.follower, err = dialTidemark(follower); err != nil {
		return nil, errors.Join(err, s.leader.Close())
	}
	if s.stockConn, err = grpc.NewClient(leader.address(clientPort), grpc.WithTransportCredentials(creds)); err != nil {
		return nil, errors.Join(err, s.leader.Close(), s.follower.Close())
	}
	s.stock = kvpb.NewKVClient(s.stockConn)
	return s, nil
}

func (s *tidemarkStore) Close() error {
	return errors.Join(s.leader.Close(), s.follower.Close(), s.stockConn.Close())
}

func (s *tidemarkStore) put(ctx context.Context, key string, value []byte) error {
	_, err := s.leader.Put(ctx, key, value)
	return err
}

func (s *tidemarkStore) get(ctx context.Context, key string) ([]byte, error) {
	item, err := s.leader.Get(ctx, key)
	return item.Value, err
}

func (s *tidemarkStore) putAll(ctx context.Context, pairs []pair) error {
	versions := make([]client.Version, len(pairs))
	for i, p := range pairs {
		versions[i] = client.Version{Key: p.key, Value: p.value}
	}
	_, err := s.leader.Import(ctx, versions)
	return err
}

func (s *tidemarkStore) scan(ctx context.Context, start, end string, limit int, visit func([]byte) error) error {
	for item, err := range s.leader.Scan(ctx, client.Span{Start: start, End: end}, client.Limit(limit)) {
		if err == nil {
			err = visit(item.Value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *tidemarkStore) unaryPut(ctx context.Context, key string, value []byte) error {
	_, err := s.stock.Put(ctx, &kvpb.PutRequest{Key: []byte(key), Value: value})
	return err
}

func (s *tidemarkStore) unaryGet(ctx context.Context, key string) ([]byte, error) {
	resp, err := s.stock.Get(ctx, &kvpb.GetRequest{Key: []byte(key)})
	return resp.GetValue(), err
}

func (s *tidemarkStore) followerPut(ctx context.Context, key string, value []byte) error {
	_, err := s.follower.Put(ctx, key, value)
	return err
}

func (s *tidemarkStore) followerGet(ctx context.Context, key string) ([]byte, error) {
	item, err := s.readLocal(ctx, key)
	return item.Value, err
}

// readLocal fails if the follower has become the leader, whose answers would flatter.
func (s *tidemarkStore) readLocal(ctx context.Context, key string) (client.Item, error) {
	item, err := s.follower.Get(ctx, key, client.MaxStaleness(stalenessBound), client.LocalOnly())
	if err == nil && !item.Read.Follower {
		err = fmt.Errorf("%s answered as the leader", item.Read.Node)
	}
	return item, err
}

func (s *tidemarkStore) transfer(ctx context.Context, from, to keyID) error {
	a, b := from.String(), to.String()
	_, err := s.leader.Txn(ctx, func(tx *client.Tx) error {
		items, err := tx.GetMany(ctx, a, b)
		if err != nil {
			return err
		}
		debited, credited, err := move(from, to, items[a].Value, items[b].Value)
		return errors.Join(err, tx.Put(a, debited), tx.Put(b, credited))
	})
	return err
}

func (s *tidemarkStore) split(ctx context.Context, keys []string) error {
	for _, key := range keys {
		if _, err := s.leader.Split(ctx, key); err != nil {
			return err
		}
	}
	return await(ctx, func(ctx context.Context) error {
		status, err := s.leader.Status(ctx)
		for _, n := range status.GetNodes() {
			if share := (len(keys) + 1) / len(status.Nodes); int(n.Leases) < share || int(n.Leases) > share+1 {
				return fmt.Errorf("%s leads %d ranges", n.Name, n.Leases)
			}
		}
		return err
	})
}

func (s *tidemarkStore) watch(ctx context.Context, start, end string) (<-chan string, error) {
	keys, established := make(chan string, 1), make(chan error, 1)
	go func() {
		defer close(keys)
		for e, err := range s.leader.Watch(ctx, client.Span{Start: start, End: end}, client.Progress(25*time.Second)) {
			if e.Type == client.EventPut {
				keys <- e.Key
				continue
			}
			select {
			case established <- err:
			default:
			}
		}
	}()
	return keys, <-established
}
