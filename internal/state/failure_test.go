package state

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"google.golang.org/protobuf/proto"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/mvcc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// quiet drops what Pebble says each time that it opens.
type quiet struct{ pebble.Logger }

func (quiet) Infof(string, ...any) {}

// applyFailing applies a command to a replica whose data is all on disk, and whose nth
// read from there fails. It reports whether there were that many.
func applyFailing(stored *vfs.MemFS, st *peerpb.RangeState, cmd *peerpb.Command, nth int64) (result *peerpb.Result, failed bool, _ error) {
	var left atomic.Int64
	options := mvcc.Options(0)
	options.Logger = quiet{pebble.DefaultLogger}
	options.DisableWAL, options.DisableTableStats, options.DisableAutomaticCompactions, options.CacheSize = true, true, true, 1
	options.FS = errorfs.Wrap(stored.CrashClone(vfs.CrashCloneCfg{}), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileReadAt && left.Add(-1) == 0 {
			return errorfs.ErrInjected
		}
		return nil
	}))
	db := must(pebble.Open("", options))
	engine := NewEngine(db, 1<<20)
	m := must(NewMachine(engine, st))
	left.Store(nth)
	results, err := m.Apply(st.Index+1, 1, must(Encode([]*peerpb.Command{cmd})))
	if failed = left.Swap(0) <= 0; err == nil {
		result = results[0]
	} else if applied := must(Load(db, false))[1].Index; applied != st.Index {
		panic("an entry that failed has changed the state")
	}
	must(0, errors.Join(engine.Replaced(), db.Close()))
	return result, failed, err
}

func TestAFailedReadNeverBecomesACommandsResult(t *testing.T) {
	stored, options := vfs.NewCrashableMem(), mvcc.Options(0)
	options.FS, options.DisableWAL = stored, true
	db := must(pebble.Open("", options))
	m := must(NewMachine(NewEngine(db, 1<<20), &peerpb.RangeState{Range: &peerpb.Descriptor{Id: 1, Space: uint32(UserSpace)}}))
	request := func(sequence uint64, cmd *peerpb.Command) *peerpb.Command {
		cmd.Stamp, cmd.Record, cmd.Sequence, cmd.Deadline = uint64(epoch)+sequence, []byte("client"), sequence, uint64(hlc.Max)
		return cmd
	}
	versions := []*kvpb.Version{{Key: []byte("count"), Value: []byte("7")}}
	for i := range 4 {
		versions = append(versions, &kvpb.Version{Key: fmt.Appendf(nil, "k%02d", i), Value: make([]byte, 150+i*50)})
	}
	first := request(1, &peerpb.Command{Kind: peerpb.Command_COMMIT, Versions: versions})
	apply(m, first)
	must(0, errors.Join(db.Flush(), db.Close()))

	key, all := []byte("k02"), &kvpb.Span{Start: []byte("k"), End: []byte("l")}
	commands := []*peerpb.Command{
		{Kind: peerpb.Command_PUT, Key: key, IfAbsent: true},
		{Kind: peerpb.Command_PUT, Key: key, At: first.Stamp, Backfill: true, RetentionMs: 1000},
		{Kind: peerpb.Command_DELETE, Key: key},
		{Kind: peerpb.Command_DELETE_SPAN, Key: all.Start, End: all.End},
		{Kind: peerpb.Command_INCREMENT, Key: []byte("count"), Delta: 1},
		{Kind: peerpb.Command_COMMIT, Key: key, Snapshot: uint64(epoch), Reads: []*kvpb.Span{all}},
		{Kind: peerpb.Command_COMMIT, Key: key, Conditions: []*kvpb.Condition{{Key: key, Absent: true}}},
	}
	for _, cmd := range slices.Clone(commands) {
		share := proto.CloneOf(request(2, cmd))
		share.Attempt = &peerpb.Attempt{Id: []byte("attempt"), Deadline: uint64(hlc.Max), Share: &peerpb.Share{Span: new(kvpb.Span)}}
		commands = append(commands, share)
	}
	for _, cmd := range append(commands, first) {
		want, _, err := applyFailing(stored, m.State(), cmd, 0)
		must(0, err)
		stops := 0
		for nth, failed := int64(1), true; failed; nth++ {
			var got *peerpb.Result
			if got, failed, err = applyFailing(stored, m.State(), cmd, nth); err != nil {
				stops++
			} else if !proto.Equal(got, want) {
				t.Errorf("%v with read %d failing gave %v, and on other replicas %v", cmd.Kind, nth, got, want)
			}
		}
		if stops == 0 {
			t.Errorf("%v met no failure", cmd.Kind)
		}
	}
}
