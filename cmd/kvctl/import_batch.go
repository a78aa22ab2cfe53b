package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

const (
	// A batch is one Raft entry: larger ones would hold up other writers. Batches
	// are cut by content alone, so a rerun derives the same request IDs.
	batchVersions = 5000
	batchBytes    = 1 << 20
	// maxLineBytes fits the largest key and value with every byte written as \u0000.
	maxLineBytes = 6*(kvpb.MaxKeyBytes+kvpb.MaxValueBytes) + 1<<10
)

// batch is a run of good lines.
type batch struct {
	versions []client.Version
	lines    []int // the number of each one's line, or of its key in a file of etcd's
	bytes    int   // of input
	end      error // why no batch follows: io.EOF, or what is wrong with the next line
}

// readBatches sends batches that add has filled to out, until one has an end or ctx has.
func readBatches(ctx context.Context, add func(*batch) error, out chan<- batch) {
	for {
		var b batch
		for b.end == nil && len(b.versions) < batchVersions && b.bytes < batchBytes {
			b.end = add(&b)
		}
		select {
		case out <- b:
		case <-ctx.Done():
			return
		}
		if b.end != nil {
			return
		}
	}
}

type batchReader struct {
	scanner  *bufio.Scanner
	parser   lineParser
	backfill bool
	line     int
	previous client.Version
}

func newBatchReader(in io.Reader, backfill bool) *batchReader {
	r := &batchReader{scanner: bufio.NewScanner(withoutBOM(in)), backfill: backfill}
	r.scanner.Buffer(make([]byte, 64<<10), maxLineBytes)
	return r
}

// readLine adds the next line to b.
func (r *batchReader) readLine(b *batch) error {
	r.line++
	if !r.scanner.Scan() {
		switch err := r.scanner.Err(); {
		case errors.Is(err, bufio.ErrTooLong):
			return usage("line %d: it is over the limit of %d bytes; each line holds one key and a value of up to %d MiB",
				r.line, maxLineBytes, kvpb.MaxValueBytes>>20)
		case err != nil:
			return usage("line %d: %w", r.line, err)
		}
		return io.EOF
	}
	b.bytes += len(r.scanner.Bytes()) + 1
	text := bytes.TrimSpace(r.scanner.Bytes())
	if len(text) == 0 {
		return nil
	}
	v, err := r.parser.parse(text, r.backfill)
	if err != nil {
		return usage("line %d: %w", r.line, err)
	}
	if !r.backfill && v.Key == r.previous.Key && v.Timestamp != 0 && v.Timestamp < r.previous.Timestamp {
		return usage("line %d: this version of %s is older than the one before it, and would replace it; to import a history, use --backfill",
			r.line, quote(v.Key))
	}
	r.previous = v
	b.versions, b.lines = append(b.versions, v), append(b.lines, r.line)
	return nil
}
