package raftlog

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
)

const (
	markerLen   = 8
	checksumLen = 4

	frameChecksumAt = markerLen + 8
	frameHeaderLen  = frameChecksumAt + checksumLen
)

// marker starts every frame of one segment.
type marker [markerLen]byte

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// putChecksum stores at the start of b the checksum of the rest of b.
func putChecksum(b []byte) {
	binary.LittleEndian.PutUint32(b, crc32.Checksum(b[checksumLen:], castagnoli))
}

func checksumMatches(b []byte) bool {
	return binary.LittleEndian.Uint32(b) == crc32.Checksum(b[checksumLen:], castagnoli)
}

// encodeFrame overwrites buf with a frame of the records.
func encodeFrame(buf []byte, m marker, records []record) (frame []byte, err error) {
	frame = append(buf[:0], make([]byte, frameHeaderLen)...)
	for i := range records {
		if frame, err = records[i].encode(frame); err != nil {
			return nil, err
		}
	}
	copy(frame, m[:])
	binary.LittleEndian.PutUint64(frame[markerLen:], uint64(len(frame)))
	putChecksum(frame[frameChecksumAt:])
	return frame, nil
}

// cutFrame returns the intact frame that data starts with, or nil.
func cutFrame(data []byte, m marker) []byte {
	if len(data) < frameHeaderLen || marker(data) != m {
		return nil
	}
	n := binary.LittleEndian.Uint64(data[markerLen:])
	if n < frameHeaderLen || n > uint64(len(data)) || !checksumMatches(data[frameChecksumAt:n]) {
		return nil
	}
	return data[:n]
}

// containsFrame reports whether there is an intact frame anywhere in data.
func containsFrame(data []byte, m marker) bool {
	for {
		i := bytes.Index(data, m[:])
		if i < 0 {
			return false
		}
		if cutFrame(data[i:], m) != nil {
			return true
		}
		data = data[i+1:]
	}
}

// decodeFrame appends the records of an intact frame to dst.
func decodeFrame(dst []record, frame []byte) (records []record, err error) {
	for pos := frameHeaderLen; pos < len(frame); {
		var r record
		if pos, err = r.decode(frame, pos); err != nil {
			return nil, err
		}
		dst = append(dst, r)
	}
	return dst, nil
}
