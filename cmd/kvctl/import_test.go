package main

import (
	"fmt"
	"io"
	"strings"
	"testing"
)

func TestImportReadsUntidyFilesInOrder(t *testing.T) {
	sh := start(t, 1)
	var file strings.Builder
	file.WriteString("\ufeff")
	const lines = 2*batchVersions + 10
	for i := range lines {
		fmt.Fprintf(&file, `{"key": "k%d", "value": "%d"}`+"\r\n \r\n", i%2, i)
	}
	file.WriteString(`{"key": "k1", "deleted": true}`)
	stdout, bar := sh.onTerminal().exits(0, "import", tempFile(t, file.String()))
	wantParts(t, stdout, fmt.Sprintf("imported %d lines", lines+1))
	wantParts(t, bar, "importing")
	sh.prints(fmt.Sprintf("k0\t%d\n", lines-2), "get", "k", "--prefix")
	sh.prints("imported 0 lines\n", "import", "-")
}

func TestImportStopsAtABadLine(t *testing.T) {
	sh := start(t, 1)
	for want, line := range map[string]string{
		"not UTF-8":             `{"key": "k", "value": "caf` + "\xe9" + `"}`,
		"surrogate":             `{"key": "k", "value": "\ud800 alone"}`,
		"not a JSON object":     `["k", "v"]`,
		"not valid JSON":        `{"key": "k", "value": "v"`,
		"something follows":     `{"key": "k", "value": "v"},`,
		"duplicate":             `{"key": "k", "key": "l", "value": "v"}`,
		`unknown field "Key"`:   `{"Key": "k", "value": "v"}`,
		`"key" is missing`:      `{"value": "v"}`,
		`"value" is missing`:    `{"key": "k"}`,
		`"value" must be a str`: `{"key": "k", "value": null}`,
		`"key" must be a str`:   `{"key": 1, "value": "v"}`,
		"true or false":         `{"key": "k", "deleted": "yes"}`,
		"both a value":          `{"key": "k", "value": "", "deleted": true}`,
		"both as text":          `{"key": "k", "key_base64": "aw==", "value": "v"}`,
		"illegal base64":        `{"key": "k", "value_base64": "!"}`,
		"the key is empty":      `{"key": "", "value": "v"}`,
		"the value is 3145729":  `{"key": "k", "value": "` + strings.Repeat("v", 3<<20+1) + `"}`,
		"over the limit":        strings.Repeat("x", maxLineBytes+1),
	} {
		input := `{"key": "before", "value": "v"}` + "\n\n" + line + "\n" + `{"key": "after", "value": "v"}`
		wantParts(t, sh.withInput(input).fails(2, "import", "-"), "line 3: ", want, "Line 1 was written. Nothing from line 2 on")
		sh.prints("before\n", "get", "", "--prefix", "--keys-only")
		sh.ok("del", "before")
	}
}

func TestImportWithRequestIDWritesOnce(t *testing.T) {
	sh := start(t, 1)
	const line = `{"key": "k", "value": "v"}` + "\n"
	batch := strings.Repeat(line, batchVersions)
	sh.withInput(batch+line+"typo").fails(2, "import", "-", "--request-id", "load")
	for range 2 {
		sh.withInput(batch+line+`{"key": "l", "value": "v"}`).ok("import", "-", "--request-id", "load")
	}
	// The full batch, the one cut short, and its corrected form.
	if got := len(sh.json("history", "k")); got != 3 {
		t.Errorf("k has %d versions; want 3", got)
	}
	sh.prints("v", "get", "l")
}

func TestExportRoundTrips(t *testing.T) {
	from, plain, full := start(t, 1), start(t, 1), start(t, 1)
	old := from.ok("put", "k", "old")
	from.ok("put", "k", "new")
	from.ok("put", "\xff", "\x00\xfe<&>\u2028")
	from.ok("put", "empty", "")
	from.ok("put", "gone", "v")
	from.ok("del", "gone")
	list, history := []string{"get", "", "--prefix"}, from.ok("export", "", "--prefix", "--history")
	want := from.ok(list...) + "\n"
	from.prints(`{"key":"k","value":"old","ts":"`+old+`"}`+"\n", "export", "", "--prefix", "--at", old)

	plain.withInput(from.ok("export", "", "--prefix")).ok("import", "-")
	plain.prints(want, list...)
	wantParts(t, plain.withInput(history).fails(2, "import", "-"), "line 3: ", "--backfill")
	plain.prints(want, list...)

	full.withInput(history).ok("import", "-", "--backfill")
	full.withInput(full.ok("export", "", "--prefix", "--history")).ok("import", "-", "--backfill")
	full.prints(want, list...)
	full.prints("old", "get", "k", "--at", old)
	if got := len(full.json("history", "", "--prefix")); got != 6 {
		t.Errorf("the copy has %d versions; want 6", got)
	}
}

func TestImportNamesTheLineThatANodeRefuses(t *testing.T) {
	sh := start(t, 1)
	now := sh.ok("now")
	line := func(key, ts string) string { return fmt.Sprintf(`{"key": %q, "value": "v", "ts": %q}`+"\n", key, ts) }
	input := line("a", now) + line("b", now) + line("c", "2400-01-01T00:00:00Z") + line("d", now)
	wantParts(t, sh.withInput(input).fails(7, "import", "-", "--backfill"), "line 3: ", "Lines 1-2 were written. Nothing from line 3 on")
	sh.prints("a\nb\n", "get", "", "--prefix", "--keys-only")
	wantParts(t, sh.withInput(`{"key": "k", "value": "v"}`).fails(2, "import", "-", "--backfill"), `"ts" is missing`)
}

func FuzzAnImportYieldsOnlyValidVersions(f *testing.F) {
	f.Add(`{"key": "k", "value_base64": "/w==", "ts": "2027-01-02T15:04:05.123Z/7", "expires": "@1900000000"}`)
	f.Add(`{"header": {}, "kvs": [{"key": "aw==", "lease": 1}], "more": false}`)
	f.Fuzz(func(t *testing.T, input string) {
		for _, add := range []func(*batch) error{newBatchReader(strings.NewReader(input), false).readLine, newEtcdReader(strings.NewReader(input), 0).readKey} {
			var b batch
			for b.end == nil {
				b.end = add(&b)
			}
			if _, exit := classify(b.end); b.end != io.EOF && exit != 2 {
				t.Fatalf("it ended with %v", b.end)
			}
			for _, v := range b.versions {
				if err := validate(v, false); err != nil {
					t.Fatal(err)
				}
			}
		}
	})
}
