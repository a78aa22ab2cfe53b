package main

import (
	"errors"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/mvcc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// addStrayVersion writes to a stopped node's engine what no log entry has.
func addStrayVersion(fs vfs.FS, key string) error {
	options := mvcc.Options(1 << 20)
	options.FS = fs
	db, err := pebble.Open("/node/data", options)
	if err != nil {
		return err
	}
	batch := db.NewBatch()
	_, err = mvcc.Put(batch, state.UserSpace, mvcc.Version{Key: []byte(key), Timestamp: 1})
	return errors.Join(err, batch.Commit(pebble.NoSync), db.Flush(), db.Close())
}

func TestVerifyFailsOnReplicasThatDiffer(t *testing.T) {
	t.Parallel()
	c := nodetest.Start(t, 3)
	c.Stop(2)
	if err := addStrayVersion(c.Config(2).FS, "stray"); err != nil {
		t.Fatal(err)
	}
	c.Restart(2)
	c.AwaitFormed()
	out, diagnostics := shell{t: t, endpoints: c.Addresses()[0]}.exits(1, "verify")
	wantParts(t, out, ": match\n", ": differ (", "n3: ")
	wantParts(t, diagnostics, "1 range did not verify")
}

func TestAMissingChecksumDoesNotHideADifference(t *testing.T) {
	if got := judge([]*kvpb.ReplicaChecksum{{Checksum: []byte("a")}, {Problem: "away"}, {Checksum: []byte("b")}}); got != "differ" {
		t.Errorf("got %q", got)
	}
}
