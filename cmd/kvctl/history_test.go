package main

import (
	"bufio"
	"context"
	"io"
	"strings"
	"testing"

	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
)

func TestDiffRevertAndCollect(t *testing.T) {
	t.Parallel()
	sh := start(t, 1)
	sh.ok("split", "c/m")
	good := sh.withInput("put c/a 1\nput c/same 1\nput c/z 1 1h\nput c/brief 1 1ms\ncommit").ok("txn")
	expires := sh.json("get", "c/z")[0].text(t, "expires")
	sh.ok("incr", "c/z")
	nodetest.Eventually(t, "it has expired", func() bool { return sh.ok("get", "c/brief", "--prefix") == "" })
	bad := sh.withInput("del c/a\nput c/same 1\nput c/new 'x y'\ncommit").ok("txn")
	changes := "- c/a\t1\n+ c/new\t\"x y\"\n- c/z\t1\texpires " + expires + "\n+ c/z\t2\texpires " + expires + "\n"
	if got := sh.ok("diff", "c/", "--prefix", "--from", good); !strings.HasSuffix(got+"\n", changes[len("- c/a\t1\n"):]) || !strings.Contains(got, "- c/brief") {
		t.Errorf("the diff is\n%s", got)
	}
	if preview := sh.json("revert", "c/", "--prefix", "--to", good, "--dry-run"); len(preview) != 3 || preview[0]["type"] != "added" || preview[1]["type"] != "deleted" {
		t.Errorf("the dry run is %v", preview)
	}
	_, hint := sh.exits(0, "revert", "c/", "--to", good)
	wantParts(t, hint, "add --prefix")
	sh.fails(4, "revert", "c/", "--prefix", "--to", good, "--if-unchanged-since", good)
	sh.fails(4, "revert", "c/", "--prefix", "--to", good, "--if-unchanged-since", good, "--dry-run")
	wantParts(t, sh.fails(2, "revert", "", "--prefix", "--to", good), "--yes")
	wantParts(t, sh.fails(2, "diff", "c/a"), "--from")
	for range 2 {
		wantParts(t, sh.ok("revert", "c/", "--prefix", "--to", good, "--if-unchanged-since", bad, "--request-id", "undo"), "reverted 3 keys")
	}
	sh.prints("c/a\t1\nc/same\t1\nc/z\t1\n", "get", "c/", "--prefix")
	if got := sh.json("get", "c/z")[0].text(t, "expires"); got != expires {
		t.Errorf("it expires at %s, want %s", got, expires)
	}
	sh.withInput(sh.ok("export", "c/z")).ok("import", "-")
	sh.json("get", "c/z")[0].wantFields(t, "key value ts expires read_ts node role staleness_ms uncertainty_retries token")
	if sh.ok("put", "c/z", "1"); sh.json("get", "c/z")[0]["expires"] != nil {
		t.Error("a put kept the expiry")
	}
	wantParts(t, sh.fails(2, "put", "k", "v", "--ttl", "0s"), "at least 1ms")

	sh.prints("24h0m0s\n", "retention")
	sh.prints("7d\n", "retention", "7d")
	wantParts(t, sh.fails(2, "retention", "1h"), "--yes")
	wantParts(t, sh.fails(2, "gc", "--before", bad), "--yes")
	sh.ok("gc", "--before", bad, "--yes")
	wantParts(t, sh.fails(7, "get", "c/a", "--at", good), "collected", bad)
	sh.fails(7, "revert", "c/a", "--to", good)
	wantParts(t, sh.ok("revert", "c/", "--prefix", "--to", good, "--if-unchanged-since", bad, "--request-id", "undo"), "reverted 3 keys")
	wantParts(t, sh.fails(2, "revert", "c/z", "--to", bad, "--request-id", "undo"), "different request")
	sh.fails(7, "watch", "c/a", "--from", good)
	_, diagnostics := sh.exits(0, "history", "c/a")
	wantParts(t, diagnostics, "cut short", bad)
}

func TestWatchPrintsEachTimestampAsItEnds(t *testing.T) {
	t.Parallel()
	sh := start(t, 1)
	old := sh.ok("put", "w/a", "")
	ctx, cancel := context.WithCancel(t.Context())
	out, printed := io.Pipe()
	go func() {
		run(ctx, []string{"-e", sh.endpoints, "-w", "json", "watch", "w/", "--prefix", "--initial"}, streams{out: printed, err: io.Discard})
		_ = printed.Close()
	}()
	lines := bufio.NewScanner(out)
	defer func() {
		for cancel(); lines.Scan(); {
		}
	}()
	next := func(kind, fields string) {
		t.Helper()
		lines.Scan()
		event := parseLines(t, lines.Text()+"\n")[0]
		if event.wantFields(t, "type key ts "+fields); event["type"] != kind {
			t.Errorf("got %v, want a %s", event, kind)
		}
	}
	next("put", "value version last")
	sh.withInput("del w/a\nput w/b 1 1ms\ncommit").ok("txn")
	next("delete", "")
	next("put", "value expires last")
	next("expire", "last")
	sh.ok("put", "w/b", "0", "--at", old, "--backfill")
	next("put", "value backfilled_to superseded last")
}

func TestLockRunsACommandWithItsFence(t *testing.T) {
	t.Parallel()
	sh := start(t, 1)
	out, _ := sh.exits(7, "lock", "a:b", "--", "sh", "-c", `printf %s "$KV_FENCE"; exit 7`)
	wantParts(t, sh.fails(4, "put", "k", "v", "--fence", out), "fenced")
	wantParts(t, sh.fails(2, "put", "k", "v", "--fence", "a"), "colon")
	wantParts(t, sh.fails(2, "lock", "a", "true"), "--")

	lost := make(chan string)
	go func() { lost <- sh.fails(4, "lock", "job", "--ttl", "3s", "--", "sh", "-c", "trap '' TERM; sleep 100") }()
	nodetest.Eventually(t, "the lock is held", func() bool { return sh.ok("locks", "-w", "json") != "" })
	sh.json("locks")[0].wantFields(t, "name token owner granted expires waiting")
	sh.ok("put", "k", "v", "--fence", "job:1")
	wantParts(t, sh.fails(4, "lock", "job", "--wait", "0", "--", "true"), "held by another")
	sh.ok("unlock", "job")
	wantParts(t, <-lost, "lost the lock")
}

func TestImportFromEtcd(t *testing.T) {
	t.Parallel()
	sh := start(t, 1)
	const dump = `{"header":{"cluster_id":14841639068965178418,"revision":4},"kvs":[{"key":"YQ==","create_revision":2,"mod_revision":2,"version":1,"value":"MQ=="},` +
		`{"key":"Yg==","version":1},{"key":"Yw==","value":"/w==","lease":7587883611000000001}],"count":3}`
	_, diagnostics := sh.withInput("\ufeff"+dump+"\r\n\r\n").exits(0, "import", "-", "--format", "etcd")
	wantParts(t, diagnostics, "1 key had a lease")
	sh.prints("a\t1\nb\t\"\"\nc\t\"\\xff\"\n", "get", "", "--prefix")
	sh.withInput(dump+`{"header":{}}`).ok("import", "-", "--format", "etcd", "--lease-ttl", "1h")
	if items := sh.json("get", "", "--prefix"); items[0]["expires"] != nil || items[2]["expires"] == nil {
		t.Errorf("got %v", items)
	}
	for input, words := range map[string]string{
		"":                           "empty",
		dump[:len(dump)-40]:          "key 3",
		`{"kvs":[],"more":true}`:     "--limit",
		`{"key": "a", "value": "b"}`: "unknown field",
		"a\n1\n":                     "etcdctl",
	} {
		wantParts(t, sh.withInput(input).fails(2, "import", "-", "--format", "etcd"), words)
	}
}
