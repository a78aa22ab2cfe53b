package raftlog

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.etcd.io/raft/v3/raftpb"
)

func readSegment(t *testing.T, fs vfs.FS, number uint64) []byte {
	t.Helper()
	f, err := fs.Open(fs.PathJoin(testDir, segmentName(number)))
	check(t, err)
	data, err := io.ReadAll(f)
	check(t, errors.Join(err, f.Close()))
	return data
}

func writeSegment(t *testing.T, fs vfs.FS, number uint64, data []byte) {
	t.Helper()
	f, err := fs.Create(fs.PathJoin(testDir, segmentName(number)), writeCategory)
	check(t, err)
	_, err = f.Write(slices.Clone(data))
	check(t, errors.Join(err, f.Close()))
}

// threeSegments returns a closed log of entries 1 to 9, three to a segment, and
// the offset of its last frame.
func threeSegments(t *testing.T) (fs vfs.FS, lastFrame int) {
	fs = vfs.NewMem()
	l := open(t, fs, 400)
	for i := uint64(1); i <= 9; i++ {
		lastFrame = int(l.active().end)
		check(t, l.Append(one(i)))
	}
	if len(l.segments) != 3 {
		t.Fatalf("%d segments, want 3", len(l.segments))
	}
	check(t, l.Close())
	return fs, lastFrame
}

func wantRefusal(t *testing.T, fs vfs.FS, number uint64) error {
	t.Helper()
	_, err := Open(fs, testDir, 400)
	if err == nil || !strings.Contains(err.Error(), segmentName(number)) {
		t.Fatalf("Open: %v, want an error that names %s", err, segmentName(number))
	}
	return err
}

func flip(data []byte, i int) []byte {
	data = slices.Clone(data)
	data[i] ^= 0x40
	return data
}

func TestDamageToAnyEarlierByteIsRefused(t *testing.T) {
	fs, lastFrame := threeSegments(t)
	for number := uint64(1); number <= 3; number++ {
		data := readSegment(t, fs, number)
		for i := range data {
			if number == 3 && i >= lastFrame {
				break
			}
			writeSegment(t, fs, number, flip(data, i))
			_ = wantRefusal(t, fs, number)
			if number < 3 {
				writeSegment(t, fs, number, data[:i])
				_ = wantRefusal(t, fs, number)
			}
		}
		writeSegment(t, fs, number, data)
	}
	wantLast(t, open(t, fs, 400), 9) // the refusals did no harm
}

func TestTornLastFrameIsDropped(t *testing.T) {
	fs, lastFrame := threeSegments(t)
	data := readSegment(t, fs, 3)
	for i := lastFrame; i < len(data); i++ {
		for _, torn := range [][]byte{data[:i], flip(data, i)} {
			writeSegment(t, fs, 3, torn)
			l := open(t, fs, 1<<20)
			wantLast(t, l, 8)
			// This frame is shorter than the garbage that it overwrites.
			check(t, l.Append([]Update{{Group: 1, Entries: []*raftpb.Entry{entry(9, 2, 0)}}}))
			check(t, l.Close())
			l = open(t, fs, 1<<20)
			wantLast(t, l, 9)
			check(t, l.Close())
		}
	}
}

// Users may store anything, including another node's log.
func TestFramesInsideATornEntryAreNotFrames(t *testing.T) {
	other, _ := threeSegments(t)
	e := entry(1, 1, 0)
	e.Data = readSegment(t, other, 1)
	fs := vfs.NewMem()
	l := open(t, fs, 1<<20)
	check(t, l.Append([]Update{{Group: 1, Entries: []*raftpb.Entry{e}}}))
	check(t, l.Close())
	data := readSegment(t, fs, 1)
	writeSegment(t, fs, 1, data[:len(data)-1])
	wantLast(t, open(t, fs, 1<<20), 0)
}

func TestMissingSegmentIsRefused(t *testing.T) {
	for number := uint64(1); number <= 3; number++ {
		fs, _ := threeSegments(t)
		check(t, fs.Remove(fs.PathJoin(testDir, segmentName(number))))
		if err := wantRefusal(t, fs, number); !errors.Is(err, ErrCorrupt) {
			t.Errorf("without segment %d: %v, want ErrCorrupt", number, err)
		}
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	fs, _ := threeSegments(t)
	data := readSegment(t, fs, 3)
	data[len(magic)]++
	writeSegment(t, fs, 3, data)
	if err := wantRefusal(t, fs, 3); errors.Is(err, ErrCorrupt) || !strings.Contains(err.Error(), "format version 2") {
		t.Fatalf("Open: %v, want the format version and no claim of corruption", err)
	}
}

func TestEntryIsVerifiedWhenReadBack(t *testing.T) {
	fs, _ := threeSegments(t)
	g := open(t, fs, 400).Group(1)
	s := g.slot(2)
	_, err := s.segment.file.WriteAt([]byte("rot"), s.offset+50)
	check(t, err)
	if _, err := g.Entries(2, 3, 0); !errors.Is(err, ErrCorrupt) || !strings.Contains(err.Error(), segmentName(1)) {
		t.Fatalf("Entries: %v, want ErrCorrupt with the file's name", err)
	}
}

func FuzzFrame(f *testing.F) {
	m := marker{1, 2, 3, 4, 5, 6, 7, 8}
	seed, err := encodeFrame(nil, m, []record{
		stateRecord(1, hardState{2, 3, 4}),
		boundsRecord(1, entryID{4, 2}, 4),
		entryRecord(1, entry(5, 2, 10)),
		{kind: kindSeal},
	})
	check(f, err)
	f.Add(seed)
	f.Add(seed[:len(seed)-9])
	f.Fuzz(func(t *testing.T, data []byte) {
		if frame := cutFrame(data, m); frame != nil && !containsFrame(append([]byte{0}, frame...), m) {
			t.Fatal("an intact frame is not found after garbage")
		}
		// Skip the checksum, which a fuzzer would hardly ever satisfy.
		records, err := decodeFrame(nil, data)
		if err != nil {
			return
		}
		for i := range records {
			if r := &records[i]; r.kind == kindEntry {
				if r.entry, err = decodeEntry(data[r.offset:][:checksumLen+r.size]); err != nil {
					return
				}
			}
		}
		frame, err := encodeFrame(nil, m, records)
		check(t, err)
		if !bytes.Equal(cutFrame(frame, m), frame) {
			t.Fatal("an encoded frame is not intact")
		}
		again, err := decodeFrame(nil, frame)
		check(t, err)
		if !slices.EqualFunc(records, again, func(a, b record) bool { a.entry = nil; return a == b }) {
			t.Fatalf("%+v came back as %+v", records, again)
		}
	})
}
