package main

import (
	"bytes"
	"encoding/base64"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// lineParser reads the lines of an import. It does not use encoding/json, which
// silently takes the last of two fields and replaces half a surrogate pair.
type lineParser struct{ decoder jsontext.Decoder }

// record is the fields of one line. Those that it lacks are nil.
type record struct {
	key, value, timestamp, expires *string
	deleted                        bool
}

// parse returns the version on a line. Unless it is for a backfill, its timestamp
// is zero if the line has none that can be read.
func (p *lineParser) parse(line []byte, backfill bool) (v client.Version, err error) {
	if !utf8.Valid(line) {
		return v, errors.New(`it is not UTF-8; convert the file, or give raw bytes as "key_base64" and "value_base64"`)
	}
	r, err := p.readRecord(line)
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return v, fmt.Errorf("it is not valid JSON at byte %d: %w; each line must be one whole object", syntax.ByteOffset+1, syntax.Err)
	}
	switch {
	case err != nil:
		return v, err
	case r.key == nil:
		return v, errors.New(`"key" is missing`)
	case r.value == nil && !r.deleted:
		return v, errors.New(`"value" is missing; a deletion has "deleted": true`)
	case r.value != nil && r.deleted:
		return v, errors.New(`it has both a value and "deleted": true`)
	case r.timestamp == nil && backfill:
		return v, errors.New(`"ts" is missing, and --backfill needs it`)
	}
	v = client.Version{Key: *r.key, Deleted: r.deleted}
	if r.value != nil {
		v.Value = []byte(*r.value)
	}
	if r.timestamp != nil {
		if v.Timestamp, err = hlc.Parse(*r.timestamp); err != nil && backfill {
			return v, fmt.Errorf(`"ts": %w`, err)
		}
	}
	if r.expires != nil {
		if v.Expires, err = hlc.Parse(*r.expires); err != nil {
			return v, fmt.Errorf(`"expires": %w`, err)
		}
		v.Expires = max(v.Expires, 1) // zero is "never"
	}
	return v, validate(v, backfill)
}

func validate(v client.Version, backfill bool) error {
	return (&kvpb.Version{Key: []byte(v.Key), Value: v.Value, Timestamp: uint64(v.Timestamp), Deleted: v.Deleted, Expires: uint64(v.Expires)}).Validate(backfill)
}

func (p *lineParser) readRecord(line []byte) (r record, err error) {
	if line[0] != '{' {
		return r, errors.New(`it is not a JSON object; each line must be like {"key": "k", "value": "v"}`)
	}
	p.decoder.Reset(bytes.NewBuffer(line))
	if _, err := p.decoder.ReadToken(); err != nil {
		return r, err
	}
	for {
		token, err := p.decoder.ReadToken()
		if err != nil {
			return r, err
		}
		if token.Kind() == '}' {
			break
		}
		name := token.String()
		if token, err = p.decoder.ReadToken(); err != nil {
			return r, err
		}
		if err := r.set(name, token); err != nil {
			return r, err
		}
	}
	if _, err := p.decoder.ReadToken(); err != io.EOF {
		return r, errors.New("something follows the object; each line must hold just one")
	}
	return r, nil
}

func (r *record) set(name string, token jsontext.Token) error {
	var field **string
	switch name {
	case "key", "key_base64":
		field = &r.key
	case "value", "value_base64":
		field = &r.value
	case "ts":
		field = &r.timestamp
	case "expires":
		field = &r.expires
	case "backfilled_at":
		field = new(*string) // it describes the cluster that the line came from
	case "deleted":
		if r.deleted = token.Kind() == 't'; !r.deleted && token.Kind() != 'f' {
			return errors.New(`"deleted" must be true or false`)
		}
		return nil
	default:
		return fmt.Errorf("unknown field %q; the fields are key, key_base64, value, value_base64, ts, expires, deleted and backfilled_at", name)
	}
	if token.Kind() != '"' {
		return fmt.Errorf("%q must be a string, in double quotes", name)
	}
	if *field != nil {
		return fmt.Errorf("%q is given both as text and as base64", name)
	}
	text := token.String()
	if name == "key_base64" || name == "value_base64" {
		raw, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			return fmt.Errorf("%q: %w", name, err)
		}
		text = string(raw)
	}
	*field = &text
	return nil
}
