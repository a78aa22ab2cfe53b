package main

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
)

const (
	preloadedKeys = 100_000
	keySize       = 16
	// These are about the most that etcd takes in one transaction by default.
	batchKeys, batchBytes = 128, 1 << 20
)

// dataset is what a cluster holds before a run.
type dataset struct {
	keys keyID
	// valueBytes is a multiple of 8, and at least 16.
	valueBytes int
}

var standard = dataset{preloadedKeys, 256}

func (d dataset) randomKey() keyID { return rand.N(d.keys) }

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// keyID numbers the keys, in their order.
type keyID uint32

// String returns the key itself. It avoids fmt, which would cost a good part of a get.
func (k keyID) String() string {
	text := [keySize]byte([]byte("key-000000000000"))
	for i := keySize - 1; k > 0; i, k = i-1, k/10 {
		text[i] += byte(k % 10)
	}
	return string(text[:])
}

// value is a version number, random bytes, and a checksum of both that starts from
// the key. So a reader can check it without knowing which write came last.
type value []byte

func (d dataset) newValue() value { return make(value, d.valueBytes) }

// fill makes v a new value for key, and returns its bytes.
func (v value) fill(key keyID, version uint64) []byte {
	binary.LittleEndian.PutUint64(v, version)
	var noise rand.PCG
	noise.Seed(rand.Uint64(), uint64(key))
	for i := 8; i < len(v); i += 8 {
		binary.LittleEndian.PutUint64(v[i:], noise.Uint64())
	}
	binary.LittleEndian.PutUint32(v[len(v)-crc32.Size:], checksum(key, v))
	return v
}

func checksum(key keyID, v []byte) uint32 {
	return crc32.Update(uint32(key), castagnoli, v[:len(v)-crc32.Size])
}

// check returns the version of v, if v was made for key.
func (d dataset) check(key keyID, v []byte) (version uint64, err error) {
	if len(v) != d.valueBytes {
		return 0, fmt.Errorf("%v has %d bytes, not %d", key, len(v), d.valueBytes)
	}
	if binary.LittleEndian.Uint32(v[len(v)-crc32.Size:]) != checksum(key, v) {
		return 0, fmt.Errorf("%v has a value that was never written to it", key)
	}
	return binary.LittleEndian.Uint64(v), nil
}

// pair is a key with its value.
type pair struct {
	key   string
	value []byte
}

// batch returns n keys from first on, with values.
func (d dataset) batch(first keyID, n int) []pair {
	pairs, values := make([]pair, n), make(value, n*d.valueBytes)
	for i := range pairs {
		key := first + keyID(i)
		pairs[i] = pair{key.String(), values[i*d.valueBytes:][:d.valueBytes].fill(key, 0)}
	}
	return pairs
}
