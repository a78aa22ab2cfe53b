package state

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"google.golang.org/protobuf/proto"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/mvcc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var epoch = hlc.FromTime(time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC))

func newMachine(t testing.TB) *Machine {
	options := mvcc.Options(1 << 20)
	options.FS, options.DisableWAL = vfs.NewMem(), true
	db := must(pebble.Open("", options))
	engine := NewEngine(db, 1<<20)
	t.Cleanup(func() { must(0, errors.Join(engine.Replaced(), db.Close())) })
	return must(NewMachine(engine, &peerpb.RangeState{Range: &peerpb.Descriptor{Id: 1, Space: uint32(UserSpace)}}))
}

func apply(m *Machine, commands ...*peerpb.Command) []*peerpb.Result {
	defer m.Locks().Tidy()
	return must(m.Apply(m.State().Index+1, 1, must(Encode(commands))))
}

func contents(m *Machine) map[string]string {
	got := map[string]string{}
	for _, v := range must(m.engine.ReadPage(m.State().Range, &peerpb.Read{Kind: peerpb.Read_SCAN}, mvcc.Latest)).Versions {
		got[string(v.Key)] = string(v.Value)
	}
	return got
}

// model applies a command to a map, and returns what the machine should.
func model(data map[string]string, cmd *peerpb.Command) (want *peerpb.Result, refused bool) {
	want = &peerpb.Result{Stamp: cmd.Stamp}
	old, found := data[string(cmd.Key)]
	switch cmd.Kind {
	case peerpb.Command_PUT:
		if refused = cmd.IfAbsent && found; !refused {
			data[string(cmd.Key)] = string(cmd.Value)
		}
	case peerpb.Command_INCREMENT:
		n, err := strconv.ParseInt(old, 10, 64)
		if refused = found && err != nil; !refused {
			want.Value = n + cmd.Delta
			data[string(cmd.Key)] = fmt.Sprint(want.Value)
		}
	case peerpb.Command_COMMIT:
		want.Value = cmd.Delta
		for _, v := range cmd.Versions {
			data[string(v.Key)] = string(v.Value)
		}
	default:
		for key := range data {
			if key == string(cmd.Key) || cmd.Kind == peerpb.Command_DELETE_SPAN && kvpb.Holds(cmd.Key, cmd.End, []byte(key)) {
				delete(data, key)
				want.Deleted++
			}
		}
	}
	return want, refused
}

// Two replicas get the same commands, with resends, in entries of different
// sizes, and one keeps restarting.
func TestReplicasAgreeWithAModelHoweverEntriesAreCut(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		key := func() []byte { return []byte{'a' + byte(random.IntN(6))} }
		value := func() []byte { return []byte([]string{"", "7", "text"}[random.IntN(3)]) }
		data, lanes := map[string]string{}, map[uint32]int{} // a lane's latest command
		var commands []*peerpb.Command
		var wants []*peerpb.Result
		var refusals []bool
		for i := range 400 {
			stamp, lane := uint64(epoch.Add(time.Duration(i)*100*time.Millisecond)), random.Uint32N(4)
			if last, ok := lanes[lane]; ok && random.IntN(4) == 0 {
				resend := proto.CloneOf(commands[last])
				resend.Stamp = stamp
				commands, wants, refusals = append(commands, resend), append(wants, wants[last]), append(refusals, refusals[last])
				continue
			}
			cmd := &peerpb.Command{
				Kind: peerpb.Command_Kind(random.IntN(5)), Stamp: stamp, Key: key(), End: key(), Value: value(), Delta: random.Int64N(9) - 4,
				Record: []byte{byte(lane / 2)}, Lane: lane, Sequence: uint64(i + 1), Deadline: uint64(hlc.Timestamp(stamp).Add(time.Minute)),
			}
			cmd.IfAbsent = cmd.Kind == peerpb.Command_PUT && random.IntN(2) == 0
			if cmd.Versions = []*kvpb.Version{{Key: key(), Value: value()}, {Key: key(), Value: value()}}; string(cmd.End) <= string(cmd.Key) {
				cmd.End = nil
			}
			want, refused := model(data, cmd)
			lanes[lane], commands, wants, refusals = i, append(commands, cmd), append(wants, want), append(refusals, refused)
		}
		for _, size := range []int{1, 37} {
			m := newMachine(t)
			var got []*peerpb.Result
			for entry := range slices.Chunk(commands, size) {
				if got = append(got, apply(m, entry...)...); size == 1 {
					m = must(NewMachine(m.engine, must(Load(m.engine.DB, false))[1]))
				}
			}
			for i, result := range got {
				want := proto.CloneOf(wants[i])
				if want.Error = result.Error; !proto.Equal(result, want) || refusals[i] != result.Error.GetRecorded() {
					t.Fatalf("seed %d, entries of %d: command %d, %v, gave %v; want %v, refused: %v", seed, size, i, commands[i], result, wants[i], refusals[i])
				}
			}
			if got := contents(m); !maps.Equal(got, data) {
				t.Fatalf("seed %d, entries of %d: it holds %v, want %v", seed, size, got, data)
			}
		}
	}
}

func increment(at time.Duration, record string, sequence uint64, deadline time.Duration) *peerpb.Command {
	return &peerpb.Command{
		Kind: peerpb.Command_INCREMENT, Key: []byte("n"), Delta: 1, Stamp: uint64(epoch.Add(at)),
		Record: []byte(record), Sequence: sequence, Deadline: uint64(epoch.Add(deadline)),
	}
}

func TestALateCopyNeverTakesEffect(t *testing.T) {
	m := newMachine(t)
	apply(m, increment(0, "c", 1, time.Hour))
	apply(m, increment(time.Second, "c", 2, 2*time.Second))
	apply(m, increment(time.Minute, "other", 1, time.Hour)) // sweeps
	m = must(NewMachine(m.engine, m.State()))
	for name, cmd := range map[string]*peerpb.Command{
		"overtaken by a write with a shorter deadline": increment(2*time.Minute, "c", 1, time.Hour),
		"past its deadline":                            increment(3*time.Minute, "late", 1, time.Minute),
	} {
		if result := apply(m, cmd)[0]; result.Error.GetCode() != kvpb.Error_OUTCOME_UNKNOWN {
			t.Errorf("%s: got %v", name, result)
		}
	}
	if got := contents(m)["n"]; got != "3" {
		t.Errorf("the counter is %s, want 3", got)
	}
}

func TestARepeatThatBeginsWithinARequestIDsLifeMayBeResentPastIt(t *testing.T) {
	m := newMachine(t)
	const life = kvpb.ResultLifetime
	for _, cmd := range []*peerpb.Command{
		increment(0, "id", 1, time.Minute),
		increment(2*life, "id", 1, 2*life),
	} {
		cmd.Fingerprint = []byte("same")
		if result := apply(m, cmd)[0]; result.Value != 1 {
			t.Fatalf("at %v: %v", hlc.Timestamp(cmd.Stamp), result)
		}
		m = must(NewMachine(m.engine, m.State()))
	}
}

func TestExpiredRecordsDoNotPileUp(t *testing.T) {
	m := newMachine(t)
	const clients, perSecond = 20_000, 1000
	for i := 0; i < clients; i += 100 {
		var entry []*peerpb.Command
		for j := i; j < i+100; j++ {
			at := time.Duration(j) * time.Second / perSecond
			entry = append(entry, increment(at, fmt.Sprint(j*7919%clients), 1, at+time.Second))
		}
		apply(m, entry...)
	}
	bounds, kept := localBounds(recordSpace, 1), 0
	it := must(m.engine.DB.NewIter(&pebble.IterOptions{LowerBound: bounds.Lower, UpperBound: bounds.Upper}))
	for ok := it.First(); ok; ok = it.Next() {
		kept++
	}
	if must(0, it.Close()); kept < perSecond || kept > 3*perSecond {
		t.Errorf("%d records are kept, of which %d are live", kept, perSecond)
	}
}

func TestARefusedCommandWritesNothing(t *testing.T) {
	m := newMachine(t)
	past := uint64(epoch.Add(-time.Hour))
	version := func(key, value string, at uint64) *kvpb.Version {
		return &kvpb.Version{Key: []byte(key), Value: []byte(value), Timestamp: at}
	}
	backfill := func(versions ...*kvpb.Version) *peerpb.Command {
		return &peerpb.Command{Kind: peerpb.Command_COMMIT, Backfill: true, Versions: versions, RetentionMs: 1 << 30}
	}
	for i, tc := range []struct {
		cmd   *peerpb.Command
		words string
		item  uint32
	}{
		{backfill(version("max", fmt.Sprint(math.MaxInt64), past), version("min", fmt.Sprint(math.MinInt64), past)), "", 0},
		{&peerpb.Command{Kind: peerpb.Command_INCREMENT, Key: []byte("max"), Delta: 1}, "overflow", 0},
		{&peerpb.Command{Kind: peerpb.Command_INCREMENT, Key: []byte("min"), Delta: -1}, "overflow", 0},
		{&peerpb.Command{Kind: peerpb.Command_DELETE, Key: []byte("max"), IfVersion: past + 1}, "version is", 0},
		{&peerpb.Command{Key: []byte("new"), IfVersion: past}, "no value", 0},
		{backfill(version("new", "", past), version("max", "other", past)), "never replaced", 2},
		{backfill(version("new", "a", past), version("new", "b", past)), "never replaced", 2},
		{backfill(version("new", "", past), version("new", "", uint64(hlc.Max))), "ahead of now", 2},
	} {
		tc.cmd.Stamp, tc.cmd.Sequence, tc.cmd.Deadline = uint64(epoch)+uint64(i), uint64(i+1), uint64(hlc.Max)
		if e := apply(m, tc.cmd)[0].Error; (e == nil) != (tc.words == "") || !strings.Contains(e.GetMessage(), tc.words) || e.GetItem() != tc.item {
			t.Errorf("%v gave %v, want %q at item %d", tc.cmd, e, tc.words, tc.item)
		}
	}
	if got, want := contents(m), map[string]string{"max": fmt.Sprint(math.MaxInt64), "min": fmt.Sprint(math.MinInt64)}; !maps.Equal(got, want) {
		t.Errorf("it holds %v", got)
	}
}

func TestWritesTimedForOneMomentLeaveThatMomentOpen(t *testing.T) {
	m := newMachine(t)
	apply(m, &peerpb.Command{Key: []byte("k"), Stamp: uint64(epoch), At: uint64(epoch), Sequence: 1, Deadline: uint64(hlc.Max)})
	if closed := hlc.Timestamp(m.State().Closed); closed != epoch-1 {
		t.Errorf("it closed %v, and another write may yet land at %v", closed, epoch)
	}
}

func TestAnEntryOfANewerFormatIsRefused(t *testing.T) {
	_, err := newMachine(t).Apply(1, 1, must((&peerpb.Entry{Format: EntryFormat + 1}).MarshalVT()))
	if err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("got %v", err)
	}
}

func TestPagesCrossRangesInBothDirections(t *testing.T) {
	m := newMachine(t)
	for i, key := range strings.Fields("a b c d e") {
		apply(m, &peerpb.Command{Key: []byte(key), Stamp: uint64(epoch) + uint64(i), Sequence: uint64(i + 1), Deadline: uint64(hlc.Max)})
	}
	space := uint32(UserSpace)
	ranges := []*peerpb.Descriptor{
		{Space: uint32(SystemSpace)}, {Space: space, End: []byte("b")}, {Space: space, Start: []byte("b"), End: []byte("dd")}, {Space: space, Start: []byte("dd")},
	}
	for reverse, want := range map[bool]string{false: "abcde", true: "edcba"} {
		got, read := "", &peerpb.Read{Kind: peerpb.Read_SCAN, Reverse: reverse, MaxItems: 2}
		bound := &read.Start
		if reverse {
			bound = &read.End
		}
		for more := true; more; {
			d, _ := Find(ranges, func(d *peerpb.Descriptor) *peerpb.Descriptor { return d }, Place{UserSpace, *bound, reverse})
			page := must(m.engine.ReadPage(d, read, mvcc.Latest))
			for _, v := range page.Versions {
				got += string(v.Key)
			}
			*bound, more = page.Next.GetKey(), page.Next != nil
		}
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestALaneThatHasMovedOnStillGuardsAShareThatResolvesLater(t *testing.T) {
	m := newMachine(t)
	at := func(d time.Duration) uint64 { return uint64(epoch.Add(d)) }
	prepare := func(id string, when time.Duration) *peerpb.Command {
		return &peerpb.Command{
			Kind: peerpb.Command_COMMIT, Stamp: at(when), Key: []byte("a"), Versions: []*kvpb.Version{{Key: []byte("a")}},
			Attempt: &peerpb.Attempt{Id: []byte(id), Deadline: at(time.Hour), Share: &peerpb.Share{Span: kvpb.Point([]byte("a"))}},
			Record:  []byte("c"), Sequence: 1, Deadline: at(time.Hour),
		}
	}
	first := prepare("first", 0)
	apply(m, first, increment(time.Second, "c", 2, time.Minute))
	apply(m, &peerpb.Command{
		Kind: peerpb.Command_RESOLVE, Stamp: at(2 * time.Second), Attempt: first.Attempt, Outcome: &peerpb.Result{Standing: peerpb.Result_COMMITTED, Stamp: first.Stamp},
	})
	if late := apply(m, prepare("late copy", 2*time.Minute))[0]; late.Standing != peerpb.Result_ABORTED {
		t.Errorf("a late copy got %v", late)
	}
}

// The request's home share may hold no key that the refusal would meet.
func TestARefusalWaitsForAnotherCopyOfItsRequest(t *testing.T) {
	m := newMachine(t)
	request := func(kind peerpb.Command_Kind, n uint64) *peerpb.Command {
		return &peerpb.Command{Kind: kind, Stamp: uint64(epoch) + n, Record: []byte("c"), Sequence: 1, Deadline: uint64(hlc.Max)}
	}
	first, refusal := request(peerpb.Command_COMMIT, 1), request(peerpb.Command_REFUSE, 2)
	first.Attempt = &peerpb.Attempt{Id: []byte("first"), Deadline: uint64(hlc.Max), Share: &peerpb.Share{Span: kvpb.Point(nil)}}
	refusal.Outcome = &peerpb.Result{Error: kvpb.Errorf(kvpb.Error_CONFLICT, "")}
	if got := apply(m, first, refusal)[1]; string(got.BlockedBy) != "first" {
		t.Errorf("while the first copy may yet commit, it got %v", got)
	}
}

func FuzzAnEntryAppliesOrIsRefused(f *testing.F) {
	share := &peerpb.Attempt{Id: []byte("id"), Deadline: uint64(hlc.Max), Share: &peerpb.Share{Span: new(kvpb.Span)}}
	f.Add(must(Encode([]*peerpb.Command{
		increment(0, "c", 1, time.Hour),
		{Kind: peerpb.Command_COMMIT, Stamp: uint64(epoch) + 1, Attempt: share, Reads: []*kvpb.Span{{}}, Versions: []*kvpb.Version{{Key: []byte("k"), TtlMs: 1}}},
		{Kind: peerpb.Command_RESOLVE, Stamp: uint64(epoch) + 2, Attempt: share, Outcome: &peerpb.Result{Standing: peerpb.Result_COMMITTED, Stamp: uint64(epoch) + 1}},
		{Kind: peerpb.Command_LOCK, Stamp: uint64(epoch) + 3, Key: []byte("l"), Claimant: new(peerpb.Claimant), Sequence: 2, Deadline: uint64(hlc.Max)},
	})))
	f.Fuzz(func(t *testing.T, entry []byte) {
		m := newMachine(t)
		if _, err := m.Apply(1, 1, entry); err != nil && m.reader != nil {
			must(0, m.reader.Close()) // a node would stop here
		} else if err == nil && must(Load(m.engine.DB, false))[1].GetIndex() != 1 {
			t.Fatal("its state was not stored")
		}
	})
}
