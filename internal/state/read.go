package state

import (
	"bytes"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/mvcc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

const (
	// pageBytes ends a page, unless it is empty. So even the largest value fits
	// in the 4 MiB that a stock gRPC client takes.
	pageBytes = 1 << 20
	// pageKeys bounds a page's work when most keys are deleted, or only counted.
	pageKeys = 100_000
	// versionOverhead is about what a version adds to a page beside its bytes.
	versionOverhead = 32
)

// ReadPage evaluates one page of a read in a range. The page owns its bytes.
func (e *Engine) ReadPage(d *peerpb.Descriptor, read *peerpb.Read, view mvcc.View) (page *peerpb.Page, err error) {
	if read.Kind != peerpb.Read_GET {
		err = e.withReader(func(data *mvcc.Reader, _ uint64) (err error) {
			page, err = readSpan(data, d, read, view)
			return err
		})
		return page, err
	}
	v, err := e.get(mvcc.Space(d.Space), read.Start, view)
	return &peerpb.Page{Timestamp: uint64(view.Timestamp), Version: uint64(v.Timestamp), Value: v.Value, Expires: uint64(v.Expires)}, err
}

func readSpan(data *mvcc.Reader, d *peerpb.Descriptor, read *peerpb.Read, view mvcc.View) (*peerpb.Page, error) {
	page, space := &peerpb.Page{Timestamp: uint64(view.Timestamp)}, mvcc.Space(d.Space)
	span, beyond := Clip(d, mvcc.Span{Start: read.Start, End: read.End, Reverse: read.Reverse, MaxKeys: pageKeys})
	b := pageBuilder{read: read, page: page}
	switch read.Kind {
	case peerpb.Read_OBSERVE, peerpb.Read_RELEASE:
	case peerpb.Read_UNCHANGED:
		if _, err := unchanged(data, space, span.Start, span.End, hlc.Timestamp(read.From), view.Timestamp); err != nil {
			return nil, err
		}
	case peerpb.Read_HISTORY:
		resume, err := data.History(space, span, window(read, view), b.add)
		if resume != nil {
			page.Next = &peerpb.Cursor{Key: resume.Key, ResumeAt: uint64(resume.Timestamp)}
		}
		if err != nil {
			return nil, err
		}
	default:
		var resume []byte
		var err error
		if read.Kind == peerpb.Read_DIFF {
			resume, err = data.Diff(space, span, hlc.Timestamp(read.From), view, b.addChange)
		} else {
			resume, err = data.Scan(space, span, view, b.add)
		}
		if err != nil {
			return nil, err
		}
		if resume != nil && read.Reverse {
			resume = kvpb.After(resume)
		}
		if resume != nil {
			page.Next = &peerpb.Cursor{Key: resume}
		}
	}
	if page.Partial = beyond != nil; page.Next == nil && page.Partial {
		page.Next = &peerpb.Cursor{Key: beyond}
	}
	return page, nil
}

func window(read *peerpb.Read, view mvcc.View) mvcc.Window {
	w := mvcc.Window{From: hlc.Timestamp(read.From), To: view.Timestamp}
	if read.To != 0 {
		w.To = min(w.To, hlc.Timestamp(read.To))
	}
	if view.Current {
		w.AsOf = view.Timestamp
	}
	if read.ResumeAt != 0 {
		w.Resume = &mvcc.Position{Key: read.Start, Timestamp: hlc.Timestamp(read.ResumeAt)}
	}
	return w
}

// pageBuilder fills a page. It allocates for many versions at a time.
type pageBuilder struct {
	read     *peerpb.Read
	page     *peerpb.Page
	size     int
	bytes    []byte
	versions []kvpb.Version
}

func (b *pageBuilder) add(v mvcc.Version) bool {
	if b.page.Count == b.read.MaxItems && b.read.MaxItems != 0 {
		return false
	}
	if b.read.Kind == peerpb.Read_COUNT {
		b.page.Count++
		return true
	}
	if b.read.KeysOnly {
		v.Value = nil
	}
	size := len(v.Key) + len(v.Value)
	if b.size += size + versionOverhead; b.size > pageBytes && b.page.Count > 0 {
		return false
	}
	expected := 64
	if b.read.MaxItems != 0 {
		expected = int(min(b.read.MaxItems-b.page.Count, 256))
	}
	if len(b.versions) == 0 {
		b.versions = make([]kvpb.Version, expected)
	}
	if cap(b.bytes)-len(b.bytes) < size {
		b.bytes = make([]byte, 0, max(size, min(size*expected, 32<<10)))
	}
	out := &b.versions[0]
	b.versions = b.versions[1:]
	out.Key, out.Value = b.copy(v.Key), b.copy(v.Value)
	out.Timestamp, out.Deleted, out.Expires = uint64(v.Timestamp), v.Deleted, uint64(v.Expires)
	if v.Backfill {
		out.BackfilledAt = uint64(v.Local)
	}
	b.page.Versions = append(b.page.Versions, out)
	b.page.Count++
	return true
}

func (b *pageBuilder) addChange(before, after mvcc.Version) bool {
	if after.Deleted {
		after = mvcc.Version{Key: after.Key, Deleted: true}
	}
	if !before.Deleted {
		b.size += len(before.Value) + versionOverhead
	}
	added := b.add(after)
	if added && !before.Deleted {
		b.page.Versions[b.page.Count-1].Previous = &kvpb.Version{Value: bytes.Clone(before.Value), Timestamp: uint64(before.Timestamp), Expires: uint64(before.Expires)}
	}
	return added
}

func (b *pageBuilder) copy(p []byte) []byte {
	start := len(b.bytes)
	b.bytes = append(b.bytes, p...)
	return b.bytes[start:len(b.bytes):len(b.bytes)]
}
