package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

var etcd = &system{
	name: "etcd", server: program{"etcd", ".", "./etcd"}, cli: program{"etcdctl", ".", "go.etcd.io/etcd/etcdctl/v3"},
	cliGet: func(n *node, key string) []string {
		return []string{"--endpoints", n.address(clientPort), "get", key, "--print-value-only"}
	},
	cliExport: func(n *node) []string {
		return []string{"--endpoints", n.address(clientPort), "get", "key-", "--prefix", "-w", "json"}
	},
	args: etcdArgs, findLeader: findEtcdLeader, connect: connectEtcd, clients: etcdClients,
}

// etcdClients gives the number of connections with which etcd is fastest.
func etcdClients(callers int) int {
	if callers >= 512 {
		return 4
	}
	return 1
}

func etcdArgs(n *node, all []*node) []string {
	var members []string
	for _, peer := range all {
		members = append(members, peer.name+"="+peer.url(peerPort))
	}
	args := []string{
		"--name", n.name, "--data-dir", n.dir, "--initial-cluster", strings.Join(members, ","),
		"--listen-client-urls", n.url(clientPort), "--advertise-client-urls", n.url(clientPort),
		"--listen-peer-urls", n.url(peerPort), "--initial-advertise-peer-urls", n.url(peerPort),
		// This leaves the client port to gRPC, with no multiplexer in front of it.
		"--listen-client-http-urls", n.url(httpPort),
		"--quota-backend-bytes", fmt.Sprint(int64(8 << 30)),
		// Under load it would spend time on warning of each slow request.
		"--log-level", "error",
	}
	if n.certs == "" {
		return args
	}
	for _, side := range []string{"--", "--peer-"} {
		args = append(args, side+"client-cert-auth", side+"trusted-ca-file", filepath.Join(n.certs, "ca.crt"),
			side+"cert-file", filepath.Join(n.certs, "node.crt"), side+"key-file", filepath.Join(n.certs, "node.key"))
	}
	return args
}

func dialEtcd(n *node) (*clientv3.Client, error) {
	config, err := n.clientTLS()
	if err != nil {
		return nil, err
	}
	return clientv3.New(clientv3.Config{Endpoints: []string{n.address(clientPort)}, TLS: config, Logger: zap.NewNop()})
}

func findEtcdLeader(ctx context.Context, all []*node) (leader *node, err error) {
	c, err := dialEtcd(all[0])
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	for _, n := range all {
		status, err := c.Status(ctx, n.address(clientPort))
		if err != nil {
			return nil, err
		}
		if status.Leader == status.Header.MemberId {
			leader = n
		}
	}
	if leader == nil {
		return nil, errors.New("no member is the leader")
	}
	return leader, nil
}

type etcdStore struct{ leader, follower *clientv3.Client }

func connectEtcd(leader, follower *node) (_ store, err error) {
	s := new(etcdStore)
	if s.leader, err = dialEtcd(leader); err != nil {
		return nil, err
	}
	if s.follower, err = dialEtcd(follower); err != nil {
		return nil, errors.Join(err, s.leader.Close())
	}
	return s, nil
}

func (s *etcdStore) Close() error { return errors.Join(s.leader.Close(), s.follower.Close()) }

func (s *etcdStore) put(ctx context.Context, key string, value []byte) error {
	_, err := s.leader.Put(ctx, key, string(value))
	return err
}

func (s *etcdStore) get(ctx context.Context, key string) ([]byte, error) {
	return onlyValue(s.leader.Get(ctx, key))
}

func (s *etcdStore) putAll(ctx context.Context, pairs []pair) error {
	ops := make([]clientv3.Op, len(pairs))
	for i, p := range pairs {
		ops[i] = clientv3.OpPut(p.key, string(p.value))
	}
	_, err := s.leader.Txn(ctx).Then(ops...).Commit()
	return err
}

// scan relies on a tight end: etcd counts every key in the span, whatever the limit.
func (s *etcdStore) scan(ctx context.Context, start, end string, limit int, visit func([]byte) error) error {
	resp, err := s.leader.Get(ctx, start, clientv3.WithRange(end), clientv3.WithLimit(int64(limit)))
	if err != nil {
		return err
	}
	for _, kv := range resp.Kvs {
		if err := visit(kv.Value); err != nil {
			return err
		}
	}
	return nil
}

// unaryPut is put, as etcd's own client is unary.
func (s *etcdStore) unaryPut(ctx context.Context, key string, value []byte) error {
	return s.put(ctx, key, value)
}

func (s *etcdStore) unaryGet(ctx context.Context, key string) ([]byte, error) { return s.get(ctx, key) }

func (s *etcdStore) followerPut(ctx context.Context, key string, value []byte) error {
	_, err := s.follower.Put(ctx, key, string(value))
	return err
}

func (s *etcdStore) followerGet(ctx context.Context, key string) ([]byte, error) {
	return onlyValue(s.follower.Get(ctx, key, clientv3.WithSerializable()))
}

func onlyValue(resp *clientv3.GetResponse, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	if len(resp.Kvs) != 1 {
		return nil, fmt.Errorf("a get gave %d keys", len(resp.Kvs))
	}
	return resp.Kvs[0].Value, nil
}

// transfer takes two requests, which is the least: a failed comparison brings the
// values for the next try.
func (s *etcdStore) transfer(ctx context.Context, from, to keyID) error {
	a, b := from.String(), to.String()
	read := []clientv3.Op{clientv3.OpGet(a), clientv3.OpGet(b)}
	resp, err := s.leader.Txn(ctx).Then(read...).Commit()
	for committed := false; err == nil && !committed; committed = err == nil && resp.Succeeded {
		x, y := resp.Responses[0].GetResponseRange().Kvs[0], resp.Responses[1].GetResponseRange().Kvs[0]
		debited, credited, moveErr := move(from, to, x.Value, y.Value)
		if moveErr != nil {
			return moveErr
		}
		resp, err = s.leader.Txn(ctx).
			If(clientv3.Compare(clientv3.ModRevision(a), "=", x.ModRevision), clientv3.Compare(clientv3.ModRevision(b), "=", y.ModRevision)).
			Then(clientv3.OpPut(a, string(debited)), clientv3.OpPut(b, string(credited))).Else(read...).Commit()
	}
	return err
}

func (*etcdStore) split(context.Context, []string) error { return nil }

func (s *etcdStore) watch(ctx context.Context, start, end string) (<-chan string, error) {
	keys, answers := make(chan string, 1), s.leader.Watch(ctx, start, clientv3.WithRange(end), clientv3.WithCreatedNotify())
	created := <-answers
	go func() {
		defer close(keys)
		for answer := range answers {
			for _, e := range answer.Events {
				keys <- string(e.Kv.Key)
			}
		}
	}()
	return keys, created.Err()
}
