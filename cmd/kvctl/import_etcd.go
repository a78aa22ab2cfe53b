package main

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/tidemark-kv/tidemark/client"
)

// etcdReader streams what etcdctl prints with -w json: one object, or several, each with
// its keys in "kvs".
type etcdReader struct {
	input    *io.LimitedReader // so that no one value can take all memory
	decoder  *jsontext.Decoder
	leaseTTL time.Duration

	objects, keys, leased int
	cutShort              bool
}

func newEtcdReader(in io.Reader, leaseTTL time.Duration) *etcdReader {
	input := &io.LimitedReader{R: withoutBOM(in)}
	return &etcdReader{input: input, decoder: jsontext.NewDecoder(input), leaseTTL: leaseTTL}
}

// readKey adds the next key to b.
func (r *etcdReader) readKey(b *batch) error {
	before := r.decoder.InputOffset()
	r.input.N = maxLineBytes
	v, err := r.next()
	switch b.bytes += int(r.decoder.InputOffset() - before); {
	case err == io.EOF && r.objects == 0:
		return usage("the input is empty")
	case err == io.EOF && r.cutShort:
		return usage(`etcd left keys out ("more" is true): run etcdctl without --limit`)
	case err == io.EOF:
		return err
	case r.input.N == 0:
		return usage("key %d: it is over the limit of %d bytes", r.keys+1, maxLineBytes)
	case err != nil:
		return usage("key %d: %w; the input must be what 'etcdctl get --prefix -w json' prints", r.keys+1, err)
	}
	r.keys++
	b.versions, b.lines = append(b.versions, v), append(b.lines, r.keys)
	return nil
}

func (r *etcdReader) next() (v client.Version, err error) {
	d := r.decoder
	for err == nil && (d.StackDepth() < 2 || d.PeekKind() == ']') {
		err = r.step()
	}
	if err != nil {
		return v, err
	}
	var kv struct {
		Key   []byte         `json:"key"`
		Value []byte         `json:"value"`
		Lease jsontext.Value `json:"lease"`
	}
	if err := json.UnmarshalDecode(d, &kv); err != nil {
		return v, err
	}
	if v.Key, v.Value = string(kv.Key), kv.Value; len(kv.Lease) > 0 && strings.Trim(string(kv.Lease), `"`) != "0" {
		r.leased, v.TTL = r.leased+1, r.leaseTTL
	}
	return v, validate(v, false)
}

// step reads a bracket, or one field that holds no keys.
func (r *etcdReader) step() error {
	d := r.decoder
	depth := d.StackDepth()
	token, err := d.ReadToken()
	switch {
	case err != nil || token.Kind() == ']' || token.Kind() == '}':
		return err
	case depth == 0 && token.Kind() == '{':
		r.objects++
		return nil
	case depth == 0:
		return errors.New("it is not a JSON object")
	}
	switch name := token.String(); name {
	case "kvs":
		if token, err = d.ReadToken(); err == nil && token.Kind() != '[' {
			err = errors.New(`"kvs" is not a list`)
		}
		return err
	case "more":
		return json.UnmarshalDecode(d, &r.cutShort)
	case "header", "count":
		return d.SkipValue()
	default:
		return fmt.Errorf("unknown field %q", name)
	}
}
