package main

import (
	"context"
	"errors"
	"regexp"
	"strings"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
)

const statementHelp = `  begin                     take the snapshot now; otherwise the first read does
  get KEY                   a missing key is no error
  scan PREFIX
  put KEY VALUE [TTL]
  del KEY
  incr KEY [N]
  expect KEY VALUE          exit 4 unless this holds
  expect-absent KEY
  expect-version KEY TIME
  commit
  abort
`

// statementForm finds each statement's name and operands in the help.
var statementForm = regexp.MustCompile(`(?m)^  ([a-z-]+)((?: [A-Z]+)*)((?: \[[A-Z]+\])?)`)

var statementForms = statementForm.FindAllStringSubmatch(statementHelp, -1)

func checkForm(verb string, args []string) error {
	for _, form := range statementForms {
		if least := strings.Count(form[2], " "); form[1] == verb {
			if len(args) < least || len(args) > least+strings.Count(form[3], " ") {
				return withHint(usage("%s takes the form: %s", verb, strings.TrimSpace(form[0])), "Quote a word that has spaces or begins with #.")
			}
			return nil
		}
	}
	if strings.ContainsRune(verb, 0) {
		return usage("the input has NUL bytes: if it is UTF-16, save it as UTF-8")
	}
	return withHint(usage("unknown statement %.60s", quote(verb)), "The statements are:\n%s", strings.TrimRight(statementHelp, "\n"))
}

var okRow = row{object: struct {
	OK bool `json:"ok"`
}{true}}

// parse returns the step that a line stands for.
func (s *script) parse(ctx context.Context, verb string, args []string) (_ step, err error) {
	if err := checkForm(verb, args); err != nil {
		return nil, err
	}
	var key string
	if len(args) > 0 {
		if key, err = s.keys.key(args[0]); err != nil {
			return nil, err
		}
	}
	switch verb {
	case "begin":
		if s.tx != nil {
			return nil, usage("a transaction is open already: commit or abort it first")
		}
		return s.begin, nil
	case "get":
		return func(ctx context.Context) (row, error) { return s.get(ctx, key) }, nil
	case "scan":
		return func(ctx context.Context) (row, error) { return s.scan(ctx, key) }, nil
	case "put":
		var ttl lifeFlag
		if len(args) == 3 {
			if err := ttl.Set(args[2]); err != nil {
				return nil, withHint(err, "Quote a value that has spaces.")
			}
		}
		return s.quiet(true, func(context.Context) error { return s.tx.Put(key, []byte(args[1]), ttl.addTo(nil)...) }), nil
	case "del":
		return s.quiet(true, func(context.Context) error { return s.tx.Delete(key) }), nil
	case "incr":
		delta, err := parseDelta(args[1:])
		return s.quiet(true, func(ctx context.Context) error {
			_, err := s.tx.Increment(ctx, key, delta)
			return err
		}), err
	case "expect":
		return s.expect(client.HasValue(key, []byte(args[1]))), nil
	case "expect-absent":
		return s.expect(client.Absent(key)), nil
	case "expect-version":
		var version timeFlag
		if err := version.Set(args[1]); err != nil {
			return nil, usageError{err}
		}
		ts, err := s.resolve(ctx, version)
		return s.expect(client.HasVersion(key, ts)), err
	case "commit":
		return s.commit, nil
	}
	return s.quiet(false, func(context.Context) error { return nil }), nil // abort
}

// quiet returns a step that shows nothing. It is skipped if the transaction has committed before.
func (s *script) quiet(writes bool, do func(context.Context) error) step {
	return func(ctx context.Context) (row, error) {
		if s.writes = s.writes || writes; s.earlier != nil {
			return okRow, nil
		}
		return s.timed(ctx, func(ctx context.Context) (row, error) { return okRow, do(ctx) })
	}
}

func (s *script) expect(condition client.Condition) step {
	return s.quiet(false, func(ctx context.Context) error { return s.tx.Expect(ctx, condition) })
}

func (s *script) begin(ctx context.Context) (row, error) {
	ts, err := s.timed(ctx, s.tx.Timestamp)
	return row{struct {
		Timestamp hlc.Timestamp `json:"ts"`
	}{ts}, []string{"began at " + ts.String()}}, err
}

// itemJSON has no timestamp for a value that the transaction has written itself.
type itemJSON struct {
	pairJSON
	Timestamp hlc.Timestamp `json:"ts,omitempty"`
	Expires   hlc.Timestamp `json:"expires,omitempty"`
}

func newItemRow(item client.Item, found bool) (itemJSON, string) {
	value := "(not found)"
	if found {
		value = quote(string(item.Value))
	}
	return itemJSON{newPairJSON(item.Key, item.Value, found), item.Timestamp, item.Expires}, quote(item.Key) + "\t" + value
}

func (s *script) get(ctx context.Context, key string) (row, error) {
	item, err := s.timed(ctx, func(ctx context.Context) (client.Item, error) { return s.tx.Get(ctx, key) })
	if err != nil && !errors.Is(err, client.ErrNotFound) {
		return row{}, err
	}
	object, line := newItemRow(item, err == nil)
	how, saveErr := s.show(item.Read)
	return row{struct {
		itemJSON
		Found bool `json:"found"`
		*readJSON
	}{object, err == nil, how}, []string{line}}, saveErr
}

func (s *script) scan(ctx context.Context, prefix string) (row, error) {
	var info client.ReadInfo
	items, lines := []itemJSON{}, []string{}
	for item, err := range s.tx.Scan(ctx, client.Prefix(prefix), client.PageTimeout(s.timeout), client.Info(&info)) {
		if err != nil {
			return row{}, err
		}
		object, line := newItemRow(item, true)
		items, lines = append(items, object), append(lines, line)
	}
	how, err := s.show(info)
	return row{struct {
		Items []itemJSON `json:"items"`
		*readJSON
	}{items, how}, lines}, err
}

// show notes that values are about to be seen. It returns nil for a read that no node served.
func (s *script) show(info client.ReadInfo) (*readJSON, error) {
	if s.shown = true; info.Token == "" {
		return nil, nil
	}
	return new(newReadJSON(info)), s.session.save(s.client.Session().Token())
}

func (s *script) commit(ctx context.Context) (row, error) {
	result, err := s.write(ctx, s.flags, 0, func(ctx context.Context) (client.WriteResult, error) {
		if s.earlier != nil {
			return *s.earlier, nil
		}
		return s.tx.Commit(ctx)
	})
	return row{newWriteResultJSON(result), []string{result.Timestamp.String()}}, err
}
