package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

func savedToken(t *testing.T, path string) kvpb.Token {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	token, err := kvpb.ParseToken(strings.TrimSuffix(string(text), "\n"))
	if err != nil {
		t.Fatal(err)
	}
	return token
}

func TestSessionFileKeepsTheHighestToken(t *testing.T) {
	sh, path := start(t, 1), filepath.Join(t.TempDir(), "session")
	written := make([]hlc.Timestamp, 16)
	var wg sync.WaitGroup
	for i := range written {
		wg.Go(func() {
			if err := written[i].UnmarshalText([]byte(sh.ok("put", "k", "v", "--session", path))); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	floor := savedToken(t, path).Timestamp
	if floor != slices.Max(written) {
		t.Errorf("the file is at %v; want %v", floor, slices.Max(written))
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v (%v); want mode 0600", info, err)
	}
	for code, line := range map[int]string{0: "get x --prefix", 3: "get missing", 4: "put k v --if-absent"} {
		sh.exits(code, append(strings.Fields(line), "--session", path)...)
		before := floor
		if floor = savedToken(t, path).Timestamp; floor <= before {
			t.Errorf("kvctl %s did not advance the session", line)
		}
	}
}

func TestSessionFileContents(t *testing.T) {
	sh := start(t, 1)
	path := tempFile(t, "\ufeff\r\n"+sh.json("put", "k", "v")[0].text(t, "token")+"\r\n\r\n")
	sh.prints("v", "get", "k", "--session", path)

	good := savedToken(t, path)
	forged := good
	forged.Timestamp++
	wantParts(t, sh.fails(2, "get", "k", "--session", path, "--token", forged.String()), "altered")
	if savedToken(t, path) != good {
		t.Error("a forged token reached the session file")
	}

	notes := tempFile(t, "my notes")
	wantParts(t, sh.fails(2, "put", "k", "v", "--session", notes), notes)
	if text, err := os.ReadFile(notes); err != nil || string(text) != "my notes" {
		t.Errorf("a file that is no session became %q (%v)", text, err)
	}
}
