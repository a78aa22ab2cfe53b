package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/node"
	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
)

func TestTxnScripts(t *testing.T) {
	t.Parallel()
	sh := start(t, 1)
	sh.ok("split", "m")
	version := sh.withInput("\ufeff# a comment\r\n\r\nexpect-absent a\r\nput a 'x y' # why\r\nincr z 5\r\nput empty ''\r\ncommit\r\n").ok("txn")
	sh.prints("a\t\"x y\"\nempty\t\"\"\nz\t5\n", "get", "", "--prefix")
	sh.withInput("del a\nput b 1\nget a\nget b\nscan ''\nabort\n").prints("a\t(not found)\nb\t1\nb\t1\nempty\t\"\"\nz\t5\n", "txn")
	sh.withInput("expect-version z " + version + "\nexpect empty ''\nexpect a \"x y\"\nincr z\ncommit\nincr z\ncommit").ok("txn")
	for script, want := range map[string]struct {
		code  int
		words string
	}{
		"put z 0\n":                       {2, "nothing was written"},
		"put z 0\nexpect z 7\ncommit":     {4, "line 2: condition failed"},
		"put z 0\nexpect-absent empty":    {4, "exists"},
		"put z 0\nincr a 1\ncommit":       {2, "not a decimal"},
		"put z 0\nput z\ncommit":          {2, "put KEY VALUE"},
		"put z 0\nbegin":                  {2, "open already"},
		"put z '0\ncommit":                {2, "not closed"},
		"put z 0\rcommit\r":               {2, "carriage return"},
		"# note\rput z 0\rcommit\r":       {2, "carriage return"},
		"put z 0\ncomit":                  {2, "unknown statement"},
		"p\x00u\x00t\x00 \x00z\x00 \x000": {2, "UTF-16"},
		"put z 0\n" + "put big " + strings.Repeat("v", 3<<20+1) + "\ncommit": {2, "the limit is"},
	} {
		wantParts(t, sh.withInput(script).fails(want.code, "txn"), want.words)
	}
	sh.prints("7", "get", "z")

	var all []byte
	for b := range 256 {
		all = append(all, byte(b))
	}
	sh.withInput("put bytes " + shellQuote(string(all)) + "\ncommit").ok("txn")
	sh.prints(string(all), "get", "bytes")

	once := func() string {
		return sh.withInput("expect-absent o\nput o 1\nincr z\ncommit").ok("txn", "--request-id", "r")
	}
	if first, again := once(), once(); first != again {
		t.Errorf("the repeat landed at %s, and the first at %s", again, first)
	}
	sh.prints("8", "get", "z")

	out, diagnostics := sh.withInput("put p 1\nputt\ncommit\n").onTerminal().exits(0, "txn")
	if wantParts(t, diagnostics, "txn> ", "unknown statement"); out == "" {
		t.Error("a typing error at the prompt ended the transaction")
	}
}

// converse starts a txn command, and returns how to give it a line and get the answer.
func (s shell) converse(exit int) (say func(string) object, end func()) {
	in, lines := io.Pipe()
	out, answers := io.Pipe()
	var running sync.WaitGroup
	running.Go(func() {
		var diagnostics bytes.Buffer
		if got := run(s.t.Context(), []string{"-e", s.endpoints, "-w", "json", "txn"}, streams{in: in, out: answers, err: &diagnostics}); got != exit {
			s.t.Errorf("it exited %d, want %d: %s", got, exit, &diagnostics)
		}
		_ = answers.Close()
	})
	scanner := bufio.NewScanner(out)
	return func(line string) object {
			if _, err := fmt.Fprintln(lines, line); err != nil || !scanner.Scan() {
				return nil
			}
			return parseLines(s.t, scanner.Text()+"\n")[0]
		}, func() {
			_ = lines.Close()
			running.Wait()
		}
}

func TestTxnAnswersEachLineAndRetriesOnlyWhatShowedNothing(t *testing.T) {
	t.Parallel()
	sh := start(t, 1)
	sh.ok("put", "n", "1")
	say, end := sh.converse(4)
	say("begin").wantFields(t, "ts")
	if got := say("get n"); got["value"] != "1" || got["read_ts"] == nil {
		t.Errorf("got %v", got)
	}
	if items := say("scan ''")["items"].([]any); len(items) != 1 || say("get other")["found"] != false {
		t.Errorf("got %v", items)
	}
	say("incr n 1")
	sh.ok("incr", "n", "10")
	say("commit")
	end()

	say, end = sh.converse(0)
	say("incr n 1")
	sh.ok("incr", "n", "10")
	say("commit").wantFields(t, "ts token")
	end()
	sh.prints("22", "get", "n")
}

func TestTxnShowsTheUncertaintyRetriesOfASlowNode(t *testing.T) {
	t.Parallel()
	c := nodetest.Start(t, 2, func(i int, cfg *node.Config) {
		cfg.MaxOffset, cfg.ClockSkew = 30*time.Second, time.Duration(i)*-20*time.Second
	})
	fast := shell{t: t, endpoints: c.Addresses()[0]}
	say, end := fast.via(c.Addresses()[1]).converse(0)
	defer end()
	parse := func(text string) hlc.Timestamp {
		ts, err := hlc.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		return ts
	}
	began := parse(say("begin").text(t, "ts"))
	nodetest.Eventually(t, "a put lands after the snapshot", func() bool { return parse(fast.ok("put", "k", "new")) > began })
	got := say("get k")
	if retries, _ := got["uncertainty_retries"].(float64); got["value"] != "new" || retries < 1 {
		t.Errorf("it began at %s, and got %v", began, got)
	}
}

func TestSplitReplicasAndVerify(t *testing.T) {
	t.Parallel()
	c := nodetest.Start(t, 3)
	sh := shell{t: t, endpoints: c.Addresses()[0]}
	sh.ok("put", "k", "v")
	if first, again := sh.ok("split", "m"), sh.ok("split", "m"); first != again || len(sh.json("ranges")) != 2 {
		t.Errorf("%s, then %s", first, again)
	}
	wantParts(t, sh.fails(2, "split", ""), "empty")
	wantParts(t, sh.fails(2, "replicas", "4"), "3 or 5")
	sh.prints("3\n", "replicas")
	if results := sh.json("verify"); len(results) != 3 || slices.ContainsFunc(results, func(o object) bool { return o["result"] != "match" }) {
		t.Errorf("got %v", results)
	}
	c.Stop(2)
	out, _ := sh.exits(1, "verify", "--timeout", "3s")
	wantParts(t, out, "incomplete", "n3: ")
}

func FuzzQuotedWordsComeBack(f *testing.F) {
	f.Add("a b", "it's \\ #\x00\xff\n")
	f.Fuzz(func(t *testing.T, a, b string) {
		_, _ = splitWords(a) // it may refuse, but not panic
		if words, err := splitWords(shellQuote(a) + " " + shellQuote(b)); err != nil || !slices.Equal(words, []string{a, b}) {
			t.Fatalf("got %q, %v", words, err)
		}
	})
}
