package rpc

import (
	"math/bits"
	"sync"
)

// buffers is the pool for gRPC and the codec, which both fill what they take. gRPC's own
// would clear a megabyte for each message of more than 32 KiB.
var buffers bufferPool

// encode returns a message in one of the buffers.
func encode(m Message) (*[]byte, error) {
	buf := buffers.Get(m.SizeVT())
	_, err := m.MarshalToSizedBufferVT(*buf)
	return buf, err
}

// bufferPool holds buffers by the power of two that is their capacity.
type bufferPool [bits.UintSize]sync.Pool

func (p *bufferPool) Get(length int) *[]byte {
	tier := bits.Len(uint(max(length, 1) - 1))
	buf, ok := p[tier].Get().(*[]byte)
	if !ok {
		return new(make([]byte, length, 1<<tier))
	}
	*buf = (*buf)[:length]
	return buf
}

func (p *bufferPool) Put(buf *[]byte) {
	if cap(*buf) > 0 {
		p[bits.Len(uint(cap(*buf)))-1].Put(buf)
	}
}
