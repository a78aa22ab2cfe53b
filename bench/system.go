package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
)

// system is a store under test.
type system struct {
	name        string
	server, cli program
	// cliGet and cliExport return the arguments that print a value, and every key with its value.
	cliGet    func(n *node, key string) []string
	cliExport func(n *node) []string
	// args returns n's command line.
	args func(n *node, all []*node) []string
	// findLeader succeeds once all the nodes form one cluster.
	findLeader func(ctx context.Context, all []*node) (*node, error)
	connect    func(leader, follower *node) (store, error)
	// clients is how many stores that many callers should share.
	clients func(callers int) int
}

// store is a client of a cluster. Calls go to the leader, and reads are
// linearizable, unless the name says follower.
type store interface {
	put(ctx context.Context, key string, value []byte) error
	get(ctx context.Context, key string) ([]byte, error)
	// putAll writes in one atomic request.
	putAll(ctx context.Context, pairs []pair) error
	// scan visits the values from start up to end, in order.
	scan(ctx context.Context, start, end string, limit int, visit func(value []byte) error) error
	// unaryPut and unaryGet make one plain gRPC call each.
	unaryPut(ctx context.Context, key string, value []byte) error
	unaryGet(ctx context.Context, key string) ([]byte, error)
	// followerPut has a follower for its endpoint, and so outlives the leader.
	followerPut(ctx context.Context, key string, value []byte) error
	// followerGet reads a follower's own data.
	followerGet(ctx context.Context, key string) ([]byte, error)
	// transfer moves one unit between two keys' balances in a serializable transaction,
	// and retries until that commits.
	transfer(ctx context.Context, from, to keyID) error
	// split makes each key the first of a range, where the store has ranges, and waits until they are spread.
	split(ctx context.Context, keys []string) error
	// watch sends the keys of the changes to a span from now on, until ctx ends.
	watch(ctx context.Context, start, end string) (<-chan string, error)
	io.Closer
}

// program is the package pkg of the module in moduleDir.
type program struct{ name, moduleDir, pkg string }

func (p program) path(scratch string) string { return filepath.Join(scratch, p.name) }

func (p program) build(ctx context.Context, scratch string) error {
	log.Print("building ", p.name)
	binary, err := filepath.Abs(p.path(scratch))
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "go", "-C", p.moduleDir, "build", "-o", binary, p.pkg)
	// An interrupted build then leaves nothing behind.
	cmd.Env = append(os.Environ(), "GOTMPDIR="+filepath.Dir(binary))
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building %s: %w\n%s", p.name, err, output)
	}
	return nil
}
