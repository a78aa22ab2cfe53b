package raftlog

import (
	"errors"
	"fmt"
	"slices"
)

// recovery is the state of replaying the segments. The Log is not shared yet,
// so it takes no locks.
type recovery struct {
	log *Log
	// frames and sealed describe the segment that was replayed last.
	frames int
	sealed bool

	data    []byte   // scratch
	records []record // scratch
}

var errBadFrame = errors.New("damaged or missing frame")

// recover rebuilds the groups from disk. It changes no segment until all of
// them have been found sound.
func (l *Log) recover() error {
	numbers, err := l.dir.segmentNumbers()
	if err != nil {
		return err
	}
	if len(numbers) == 0 {
		return l.startSegment(1)
	}

	r := recovery{log: l}
	var unsealed *segment
	for i, number := range numbers {
		if i > 0 && number != numbers[i-1]+1 {
			return l.dir.missing(numbers[i-1] + 1)
		}
		if i > 0 && !r.sealed {
			unsealed = l.active()
		}
		if err := r.replaySegment(number); err != nil {
			return err
		}
		// Only an interrupted rotation leaves a segment unsealed, and then
		// nothing follows it but a checkpoint.
		if unsealed != nil && (r.frames > 1 || i < len(numbers)-1) {
			return unsealed.corrupt(unsealed.end, errBadFrame)
		}
	}
	if r.sealed {
		return l.dir.missing(l.active().number + 1)
	}
	for _, g := range l.groups {
		if slices.ContainsFunc(g.slots, func(s slot) bool { return s.segment == nil }) {
			if unsealed != nil {
				return unsealed.corrupt(unsealed.end, errBadFrame)
			}
			return l.dir.missing(numbers[0] - 1)
		}
	}

	// A process that was killed may have left its last change in the page cache
	// alone. It has now been read, so it must outlast a power loss. That change
	// is the active segment's last frame, or the seal before it.
	for _, s := range l.segments[max(0, len(l.segments)-2):] {
		if err := s.file.SyncData(); err != nil {
			return err
		}
	}
	if err := l.dir.sync(); err != nil || unsealed == nil {
		return err
	}
	return l.seal(unsealed)
}

// replaySegment opens a segment as the active one, and applies its frames.
func (r *recovery) replaySegment(number uint64) error {
	l := r.log
	path := l.dir.segmentPath(number)
	file, err := l.dir.fs.OpenReadWrite(path, writeCategory)
	if err != nil {
		return err
	}
	s := &segment{number: number, path: path, file: file}
	l.segments = append(l.segments, s)
	if r.data, err = s.readAll(r.data); err != nil {
		return err
	}
	if err := s.readHeader(r.data); err != nil {
		return err
	}
	for r.frames, r.sealed = 0, false; !r.sealed; r.frames++ {
		frame := cutFrame(r.data[s.end:], s.marker)
		if frame == nil {
			break
		}
		if err := r.replayFrame(s, frame); err != nil {
			return s.corrupt(s.end, err)
		}
		s.end += int64(len(frame))
	}
	if r.frames == 0 || containsFrame(r.data[s.end:], s.marker) {
		return s.corrupt(s.end, errBadFrame)
	}
	l.size.Add(s.end)
	return nil
}

func (r *recovery) replayFrame(s *segment, frame []byte) (err error) {
	if r.records, err = decodeFrame(r.records[:0], frame); err != nil {
		return err
	}
	for i := range r.records {
		rec := &r.records[i]
		if rec.kind == kindSeal {
			r.sealed = true
			continue
		}
		if g := r.log.groupLocked(rec.group); !rec.fits(g) {
			return fmt.Errorf("index %d does not fit the log (%d, %d] of group %d", rec.id.index, g.base.index, g.last(), rec.group)
		}
		r.log.applyLocked(rec, s, s.end)
	}
	return nil
}

// fits reports whether the record can be applied to g.
func (r *record) fits(g *Group) bool {
	switch r.kind {
	case kindBounds:
		return g.base.index <= r.id.index && r.id.index <= r.last
	case kindEntry:
		return g.base.index < r.id.index && r.id.index <= g.last()+1
	default:
		return true
	}
}
