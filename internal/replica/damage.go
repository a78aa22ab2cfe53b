package replica

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/record"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tidemark-kv/tidemark/internal/disk"
	"github.com/tidemark-kv/tidemark/internal/raftlog"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// failedRead stops the node if a read has met damage, and then sends its caller to
// another replica. It returns any other error as it is.
func (s *Store) failedRead(err error) error {
	if err == nil || !pebble.IsCorruptionError(err) && !errors.Is(err, disk.ErrCorrupt) {
		return err
	}
	s.stop(err)
	return kvpb.Unavailable("node %d has a corrupt file, and is stopping", s.Node)
}

// explain has an error that comes of damage to the engine say so, and name the file.
func (s *Store) explain(err error) error {
	if !errors.Is(err, disk.ErrCorrupt) && (pebble.IsCorruptionError(err) || errors.Is(err, raftlog.ErrStateLost)) {
		return s.corrupt(s.engineDir(), err)
	}
	return err
}

var fileNumber = regexp.MustCompile(`\b\d{6,}\b`)

// corrupt blames the file whose number is in Pebble's error, or else path. For a
// damaged blob file Pebble gives no path, or that of a table which refers to it.
func (s *Store) corrupt(path string, err error) error {
	detail, _, _ := strings.Cut(err.Error(), "\n") // the rest repeats it
	err = errors.New(detail)
	names, _ := s.FS.List(s.engineDir()) // path will do
	for _, number := range fileNumber.FindAllString(detail, -1) {
		if i := slices.IndexFunc(names, func(name string) bool { return strings.HasPrefix(name, number+".") }); i >= 0 {
			return disk.Corrupt(s.FS.PathJoin(s.engineDir(), names[i]), err)
		}
	}
	return disk.Corrupt(path, err)
}

// lacksTable reports whether Pebble would not open because a table is gone or cut short.
func lacksTable(err error) bool {
	return err != nil && (errors.Is(err, os.ErrNotExist) || strings.Contains(err.Error(), "object size mismatch"))
}

var blobFile = regexp.MustCompile(`physical:\{(\d+)`)

// checkBlobFiles refuses an engine that lacks one. Pebble does not look when it opens,
// and panics at the first read. It lists them only in its description of itself.
func (s *Store) checkBlobFiles() error {
	for _, match := range blobFile.FindAllStringSubmatch(s.db.DebugString(), -1) {
		path := s.FS.PathJoin(s.engineDir(), match[1]+".blob")
		// A compaction may have replaced it just now.
		if _, err := s.FS.Stat(path); errors.Is(err, os.ErrNotExist) && strings.Contains(s.db.DebugString(), match[0]) {
			return disk.Corrupt(path, errors.New("it is missing"))
		}
	}
	return nil
}

// checkManifest refuses an engine whose list of files is gone or damaged. Pebble takes any
// damage for the list's end, opens an older state, and deletes the files that came after it.
//
// Each record is synced before the next is written, so only the last can be torn, and never the first.
func checkManifest(fs vfs.FS, dir string) error {
	db, err := pebble.Peek(dir, fs)
	if errors.Is(err, os.ErrNotExist) || err == nil && !db.Exists {
		return disk.Corrupt(dir, errors.New("it has no MANIFEST"))
	} else if err != nil {
		return err
	}
	file, err := fs.Open(db.ManifestFilename)
	if errors.Is(err, os.ErrNotExist) {
		return disk.Corrupt(db.ManifestFilename, err)
	} else if err != nil {
		return err
	}
	data, err := io.ReadAll(file)
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	end := intact(data)
	damaged := end == 0
	for at := end + 1; at+recordTypeAt < len(data) && !damaged; at++ {
		damaged = data[at+recordTypeAt] == wholeRecord && intact(data[at:]) > 0
	}
	if damaged {
		return disk.Corrupt(db.ManifestFilename, fmt.Errorf("the record at offset %d is damaged", end))
	}
	return nil
}

// A record that lies in one block begins with a checksum, a length and this type.
const recordTypeAt, wholeRecord = 6, 1

// intact returns where the sound records that data starts with end.
func intact(data []byte) (end int) {
	for records := record.NewReader(bytes.NewReader(data), 0); ; end = int(records.Offset()) {
		r, err := records.Next()
		if err == nil {
			_, err = io.Copy(io.Discard, r)
		}
		if err != nil {
			return end
		}
	}
}
