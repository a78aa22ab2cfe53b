package main

import (
	"strings"
	"testing"

	"github.com/tidemark-kv/tidemark/client"
)

func TestAnEmptyValueIsKeptByTransactionsCollectionAndRestores(t *testing.T) {
	t.Parallel()
	sh, restored := start(t, 1), start(t, 1)
	sh.ok("put", "e", "garbage")
	sh.ok("put", "e", "")
	sh.ok("gc", "--before", sh.ok("put", "other", "v"), "--yes")
	if versions := sh.json("history", "e"); len(versions) != 1 {
		t.Errorf("after collection the history is %v", versions)
	}
	restored.withInput(sh.ok("export", "", "--prefix")).ok("import", "-")
	for _, sh := range []shell{sh, restored} {
		sh.prints("", "get", "e")
		sh.fails(3, "get", "m")
		sh.withInput("get e\nget m\nscan e\nabort\n").prints("e\t\"\"\nm\t(not found)\ne\t\"\"\n", "txn")
		sh.fails(4, "put", "e", "v", "--if-absent")
	}
}

func TestAFencingTokenIsTextThatKeepsAllItsDigits(t *testing.T) {
	t.Parallel()
	sh := start(t, 1)
	kv, err := client.New(client.Config{Endpoints: strings.Split(sh.endpoints, ",")})
	if err == nil {
		t.Cleanup(func() { _ = kv.Close() })
		_, err = kv.Lock(t.Context(), "job")
	}
	if err != nil {
		t.Fatal(err)
	}
	token := sh.json("locks")[0].text(t, "token")
	sh.ok("put", "k", "v", "--fence", "job:"+token)
	// No counter gets this far in a test, but the node's refusal shows what it was sent.
	const big = "9007199254740993"
	wantParts(t, sh.fails(4, "put", "k", "v", "--fence", "job:"+big), big)
	wantParts(t, sh.fails(4, "unlock", "job", big), big)
	sh.ok("unlock", "job", token)
}
