package node_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/internal/disk"
	"github.com/tidemark-kv/tidemark/internal/node"
	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
)

func sizeOf(fs vfs.FS, file string) int64 { return must(fs.Stat(file)).Size() }

// largest returns the largest of the files that match a pattern.
func largest(fs vfs.FS, pattern string) (file string) {
	dir := path.Dir(pattern)
	for _, name := range must(fs.List(dir)) {
		if name = path.Join(dir, name); must(path.Match(pattern, name)) && (file == "" || sizeOf(fs, name) > sizeOf(fs, file)) {
			file = name
		}
	}
	return file
}

func flipBit(fs vfs.FS, file string, offset int64) {
	f, b := must(fs.OpenReadWrite(file, vfs.WriteCategoryUnspecified)), make([]byte, 1)
	must(f.ReadAt(b, offset))
	b[0] ^= 1
	must(f.WriteAt(b, offset))
	check(errors.Join(f.Sync(), f.Close()))
}

func inTheMiddle(fs vfs.FS, file string) { flipBit(fs, file, sizeOf(fs, file)/2) }
func atTheEnd(fs vfs.FS, file string)    { flipBit(fs, file, sizeOf(fs, file)-1) }
func removed(fs vfs.FS, file string)     { check(fs.RemoveAll(file)) }

// stockKeys is how many small values, which lie in tables, and large ones, which lie in
// blob files, stockUp writes.
const stockKeys = 2000

func stockValue(i int) []byte {
	return bytes.Repeat(fmt.Appendf(nil, "%08x", uint32(i)*2654435761), 1+i%2*40)
}

func stockUp(t *testing.T, kv *client.Client) {
	for from := 0; from < stockKeys; from += 100 {
		var batch []client.Version
		for i := from; i < from+100; i++ {
			batch = append(batch, client.Version{Key: fmt.Sprintf("stock/%04d", i), Value: stockValue(i)})
		}
		must(kv.Import(deadline(t), batch))
	}
}

// readStock fails the test if it is given wrong data, or too little without an error.
func readStock(ctx context.Context, t *testing.T, kv *client.Client) error {
	i := 0
	for item, err := range kv.Scan(ctx, client.Prefix("stock/")) {
		if err != nil {
			return err
		}
		if !bytes.Equal(item.Value, stockValue(i)) {
			t.Errorf("item %d is %s = %q", i, item.Key, item.Value)
		}
		i++
	}
	if i != stockKeys {
		t.Errorf("the scan ended after %d keys", i)
	}
	return nil
}

func wantCorrupt(t *testing.T, err error, file string) {
	t.Helper()
	t.Log(err)
	wantError(t, err, disk.ErrCorrupt, file)
	wantError(t, err, disk.ErrCorrupt, "start the node with --join")
}

func TestACorruptFileStopsTheNodeWithItsNameAndIsNeverServed(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		pattern string
		damage  func(fs vfs.FS, file string)
	}{
		"a table":                {"data/*.sst", inTheMiddle},
		"a table's footer":       {"data/*.sst", atTheEnd},
		"a missing table":        {"data/*.sst", removed},
		"a blob file":            {"data/*.blob", inTheMiddle},
		"a blob file's footer":   {"data/*.blob", atTheEnd},
		"a missing blob file":    {"data/*.blob", removed},
		"the MANIFEST":           {"data/MANIFEST-*", inTheMiddle},
		"a missing MANIFEST":     {"data/MANIFEST-*", removed},
		"a missing engine":       {"data", removed},
		"a log segment's middle": {"log/*.log", inTheMiddle},
		"a missing log":          {"log", removed},
		"NODE":                   {"NODE", inTheMiddle},
		"MARK": {"MARK", func(fs vfs.FS, file string) {
			flipBit(fs, file, 0)
			atTheEnd(fs, file)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := nodetest.Start(t, 1)
			kv := through(t, c)
			stockUp(t, kv)
			c.Stop(0)
			cfg := *c.Config(0)
			file := largest(cfg.FS, path.Join(cfg.Dir, tc.pattern))
			tc.damage(cfg.FS, file)

			n, err := node.New(cfg)
			if err == nil {
				ctx, cancel := context.WithCancel(deadline(t))
				served := make(chan bool)
				go func() {
					ok := readStock(ctx, t, kv) == nil
					if ok {
						cancel()
					}
					served <- ok
				}()
				err = n.Run(ctx)
				if cancel(); <-served {
					t.Error("all the data was served")
				}
			}
			// Pebble calls a table that is gone by its number alone.
			wantCorrupt(t, err, strings.TrimSuffix(path.Base(file), ".sst"))
		})
	}
}

// The node is found out by a read if it leads, and otherwise as it applies an entry.
func TestACorruptReplicaChangesNoAnswer(t *testing.T) {
	t.Parallel()
	for _, role := range []string{"leader", "follower"} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			c := nodetest.Start(t, 3)
			ctx, kv := deadline(t), through(t, c, 0, 1)
			stockUp(t, kv)
			countOn(t, through(t, c, 2), client.Prefix("stock/"), must(kv.Now(ctx)))
			c.Restart(2) // which flushes, and empties its caches
			c.AwaitFormed()
			lead(t, c, map[string]int{"leader": 2}[role])
			fs := c.Config(2).FS
			file := largest(fs, "/node/data/*.blob")
			inTheMiddle(fs, file)

			if role == "leader" {
				check(readStock(ctx, t, kv))
			}
			if deleted := must(kv.DeleteSpan(ctx, client.Prefix("stock/"))).Deleted; deleted != stockKeys {
				t.Errorf("%d keys were deleted", deleted)
			}
			wantCorrupt(t, c.Wait(2), file)
		})
	}
}
