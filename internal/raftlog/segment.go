package raftlog

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.etcd.io/raft/v3/raftpb"
)

const (
	magic         = "tidemlog"
	formatVersion = 1

	segmentMarkerAt  = len(magic) + 4
	segmentHeaderLen = segmentMarkerAt + markerLen

	writeCategory vfs.DiskWriteCategory = "raft-log"
)

// segment is one open file of the log.
type segment struct {
	number uint64
	path   string
	file   vfs.File
	marker marker
	// end is where the next frame goes. Only the writer uses it.
	end int64
	// padding is how far ahead of small frames the file is filled, up to filled.
	padding, filled int64
}

// createSegment durably creates a segment that starts with the checkpoint. It
// gets its name last, so a crash never leaves a segment without one.
func createSegment(d *directory, number uint64, checkpoint []record) (*segment, error) {
	temp := d.join("next.tmp")
	file, err := d.fs.Create(temp, writeCategory)
	if err != nil {
		return nil, err
	}
	s := &segment{number: number, path: d.segmentPath(number), file: file}
	if err = s.writeHeader(); err == nil {
		_, err = s.writeFrame(nil, checkpoint)
	}
	if err == nil {
		err = d.fs.Rename(temp, s.path)
	}
	if err == nil {
		err = d.sync()
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return s, nil
}

func (s *segment) writeHeader() error {
	if _, err := rand.Read(s.marker[:]); err != nil {
		return err
	}
	header := binary.LittleEndian.AppendUint32([]byte(magic), formatVersion)
	s.end = int64(segmentHeaderLen)
	_, err := s.file.WriteAt(append(header, s.marker[:]...), 0)
	return err
}

func (s *segment) readHeader(data []byte) error {
	if len(data) < segmentHeaderLen || string(data[:len(magic)]) != magic {
		return s.corrupt(0, errors.New("not a log segment"))
	}
	if v := binary.LittleEndian.Uint32(data[len(magic):]); v != formatVersion {
		return fmt.Errorf("%s has format version %d, but this release reads only version %d: use the release that wrote it, or a newer one",
			s.path, v, formatVersion)
	}
	s.marker, s.end = marker(data[segmentMarkerAt:]), int64(segmentHeaderLen)
	return nil
}

// writeFrame durably appends one frame. It encodes into buf, and returns it for
// reuse.
func (s *segment) writeFrame(buf []byte, records []record) ([]byte, error) {
	frame, err := encodeFrame(buf, s.marker, records)
	if err != nil {
		return nil, err
	}
	if _, err = s.file.WriteAt(frame, s.end); err == nil {
		err = s.pad(int64(len(frame)))
	}
	if err != nil {
		return nil, fmt.Errorf("write %s: %w", s.path, err)
	}
	if err := s.file.SyncData(); err != nil {
		return nil, fmt.Errorf("sync %s: %w", s.path, err)
	}
	s.end += int64(len(frame))
	return frame, nil
}

// A larger write would make larger pages in the kernel's cache, which are slower to sync.
var zeros [4 << 10]byte

// pad writes zeros after a small frame that has grown the file. A sync inside them changes
// no metadata, and so takes half the time. Large frames would gain less than the zeros cost.
func (s *segment) pad(frameBytes int64) error {
	after := s.end + frameBytes
	if after <= s.filled || 16*frameBytes > s.padding {
		return nil
	}
	for s.filled = after; s.filled < after+s.padding; {
		n, err := s.file.WriteAt(zeros[s.filled%int64(len(zeros)):], s.filled)
		if s.filled += int64(n); err != nil {
			return err
		}
	}
	return nil
}

func (s *segment) readAt(buf []byte, offset int64) error {
	if n, err := s.file.ReadAt(buf, offset); n < len(buf) {
		return fmt.Errorf("read %s at offset %d: %w", s.path, offset, err)
	}
	return nil
}

// readAll overwrites buf with the whole file.
func (s *segment) readAll(buf []byte) ([]byte, error) {
	info, err := s.file.Stat()
	if err != nil {
		return nil, err
	}
	size := int(info.Size())
	buf = slices.Grow(buf[:0], size)[:size]
	return buf, s.readAt(buf, 0)
}

func (s *segment) readEntry(offset int64, size uint32) (*raftpb.Entry, error) {
	body := make([]byte, checksumLen+int(size))
	if err := s.readAt(body, offset); err != nil {
		return nil, err
	}
	e, err := decodeEntry(body)
	if err != nil {
		return nil, s.corrupt(offset, err)
	}
	return e, nil
}

func (s *segment) corrupt(offset int64, problem error) error {
	return fmt.Errorf("%w: %s at offset %d: %w", ErrCorrupt, s.path, offset, problem)
}
