package client

import (
	"strings"

	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// Span is the keys from Start up to, but without, End. An empty bound is open,
// so the zero Span is every key.
type Span struct{ Start, End string }

// Key returns the span that holds key alone.
func Key(key string) Span { return Span{key, key + "\x00"} }

// Prefix returns the span of the keys that begin with prefix.
func Prefix(prefix string) Span {
	end := prefix
	for strings.HasSuffix(end, "\xff") {
		end = end[:len(end)-1]
	}
	if last := len(end) - 1; last >= 0 {
		end = end[:last] + string([]byte{end[last] + 1})
	}
	return Span{prefix, end}
}

func (s Span) proto() *kvpb.Span { return &kvpb.Span{Start: []byte(s.Start), End: []byte(s.End)} }
