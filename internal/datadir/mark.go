package datadir

import (
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/disk"
)

// The mark is stored twice, in separate blocks that are synced in turn, so a
// crash can tear only one. It is overwritten in place, which a full disk allows.
var markOffsets = []int64{0, 4096}

// Store makes the clock's high-water mark durable.
func (d *Dir) Store(mark hlc.Timestamp) error {
	for _, offset := range markOffsets {
		if _, err := d.mark.WriteAt(seal(binary.BigEndian.AppendUint64(nil, uint64(mark))), offset); err != nil {
			return err
		}
		if err := d.mark.SyncData(); err != nil {
			return err
		}
	}
	return nil
}

// Load returns the clock's high-water mark.
func (d *Dir) Load() (mark hlc.Timestamp, _ error) {
	found := false
	for _, offset := range markOffsets {
		data := make([]byte, 8+crc32.Size)
		if n, _ := d.mark.ReadAt(data, offset); n < len(data) {
			continue // the other copy will do
		}
		if payload, ok := unseal(data); ok {
			mark, found = max(mark, hlc.Timestamp(binary.BigEndian.Uint64(payload))), true
		}
	}
	if !found {
		return 0, disk.Corrupt(d.join(markFile), errors.New("both copies of the clock's mark are damaged or missing"))
	}
	return mark, nil
}
