// Package peerpb is what nodes say to each other and keep on disk. It is not a
// public API.
package peerpb

// Reads reports whether the request reads keys.
func (r *RangeRequest) Reads() bool { return r.Read != nil }
