package main

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
)

func TestBytesSurvive(t *testing.T) {
	sh := start(t, 1)
	var all []byte
	for b := range 256 {
		all = append(all, byte(b))
	}
	for _, value := range []string{string(all), string(all) + "\n", string(all) + "\n\n", "-dash"} {
		sh.withInput(value).ok("put", "k")
		sh.prints(value, "get", "k")
	}
	sh.ok("put", "--", "k", "-dash")
	sh.prints("-dash", "get", "k")
	sh.onTerminal().prints("-dash\n", "get", "k")

	sh.ok("put", "list/a\nb", "one\ttwo")
	sh.ok("put", `list/a\nb`, "")
	sh.ok("put", "list/plain", "é")
	sh.ok("put", "--hex", "6c6973742fff", "\x1b[2J\u009b")
	sh.prints(`"list/a\nb"	"one\ttwo"
"list/a\\nb"	""
list/plain	é
"list/\xff"	"\x1b[2J\u009b"
`, "get", "list/", "--prefix")
	sh.onTerminal().prints(`"\x1b[2J\u009b"`+"\n", "get", "list/\xff")
	wantParts(t, sh.onTerminal().ok("get", "list/\xff", "-w", "json"), `"value":"\u001b[2J\u009b"`)
	wantParts(t, sh.fails(3, "get", "\x1b[2J"), `"\x1b[2J"`)

	sh.withInput(string(all)).ok("put", "\xff")
	got := sh.json("get", "ff", "--hex")[0]
	if got["key"] != nil || got["value"] != nil || got["key_base64"] != "/w==" || got["value_base64"] != base64.StdEncoding.EncodeToString(all) {
		t.Errorf("binary data in JSON: %v", got)
	}
}

func TestEmptyValueIsNotAMissingKey(t *testing.T) {
	sh := start(t, 1)
	sh.ok("put", "e", "")
	sh.prints("", "get", "e")
	sh.fails(3, "get", "m")
	sh.via(closedPort).fails(5, "get", "m", "--timeout", "50ms")
	sh.prints("e\t\"\"\n", "get", "a", "z")
	sh.fails(4, "put", "e", "v", "--if-absent")
	sh.ok("put", "m", "v", "--if-absent")
	for _, verb := range []string{"get", "history", "export"} {
		if got := sh.json(verb, "e")[0]; got["value"] != "" || got["deleted"] != nil {
			t.Errorf("%s shows the empty value as %v", verb, got)
		}
	}
}

func TestLargeNumbersSurviveJSON(t *testing.T) {
	sh := start(t, 1)
	now, err := hlc.Parse(sh.json("now")[0].text(t, "ts"))
	if err != nil {
		t.Fatal(err)
	}
	at := hlc.FromTime(now.Time().Add(-time.Minute)) + 7
	wrote := sh.json("put", "k", "old", "--at", at.String(), "--backfill")[0]
	ts := wrote.text(t, "ts")
	if ts != at.String() {
		t.Errorf("ts = %s; want %v", ts, at)
	}
	sh.ok("put", "k", "new", "--if-version", ts, "--token", wrote.text(t, "token"))
	sh.prints("old", "get", "k", "--at", ts)
	sh.prints("old", "get", "k", "--at", fmt.Sprintf("%#x", uint64(at)))
	sh.fails(3, "get", "k", "--at", (at - 1).String())

	const big = "9007199254740993"
	if got := sh.json("incr", "n", big)[0].text(t, "value"); got != big {
		t.Errorf("value = %s; want %s", got, big)
	}
	sh.ok("transfer", "k", sh.json("status")[0].text(t, "id"))
	if _, err := strconv.ParseUint(sh.json("ranges")[0].text(t, "id"), 10, 64); err != nil {
		t.Error(err)
	}
}

func TestSpans(t *testing.T) {
	sh := start(t, 1)
	for _, key := range []string{"a", "b/1", "b/2", "c"} {
		sh.ok("put", key, "v")
	}
	sh.prints("b/2\nb/1\n", "get", "b/", "--prefix", "--keys-only", "--reverse")
	sh.prints("a\tv\nb/1\tv\n", "get", "a", "c", "--limit", "2")
	sh.prints("3\n", "get", "a", "c", "--count")
	sh.prints("0\n", "get", "missing", "--count")
	sh.prints("", "get", "x", "--prefix")
	sh.prints("2\n", "del", "b/", "--prefix")
	sh.prints("0\n", "del", "missing")

	wantParts(t, sh.fails(2, "del", "", "--prefix"), "--yes")
	sh.fails(2, "del", "", "")
	sh.onTerminal().withInput("\n").fails(1, "del", "", "--prefix")
	sh.prints("2\n", "get", "", "--prefix", "--count")
	if got := sh.onTerminal().withInput("y\n").ok("del", "", "--prefix"); got != "2" {
		t.Errorf("deleted %s keys; want 2", got)
	}
	sh.prints("0\n", "del", "", "--prefix", "--yes")
}

func TestHistory(t *testing.T) {
	sh := start(t, 1)
	first, second := sh.ok("put", "k", "one"), sh.ok("put", "k", "deleted")
	third := sh.json("del", "k")[0].text(t, "ts")
	sh.prints(fmt.Sprintf("k\t%s\tdeleted\nk\t%s\tput\tdeleted\nk\t%s\tput\tone\n", third, second, first), "history", "k", "--from", "@0")
	sh.prints("k\t"+second+"\tput\tdeleted\n", "history", "k", "--from", first, "--to", second)
	sh.prints("", "history", "k", "--to", "-5m")
	sh.prints(`{"key":"k","ts":"`+third+`","deleted":true}`+"\n", "history", "k", "--limit", "1", "-w", "json")
}

func TestJSONFieldsArePresentWhenZero(t *testing.T) {
	sh := start(t, 1)
	sh.json("put", "k", "")[0].wantFields(t, "ts token")
	sh.json("del", "missing")[0].wantFields(t, "ts token deleted")
	sh.json("incr", "n", "0")[0].wantFields(t, "ts token value")
	sh.json("get", "k")[0].wantFields(t, "key value ts read_ts node role staleness_ms uncertainty_retries token")
	sh.json("get", "x", "--prefix", "--count")[0].wantFields(t, "count read_ts token")
	sh.json("status")[0].wantFields(t, "id name address version state offset_ms replicas leases")
	sh.json("ranges")[0].wantFields(t, "id start end leader replicas bytes")
	parseLines(t, sh.fails(3, "get", "missing", "-w", "json"))[0].wantFields(t, "error token")
	parseLines(t, sh.fails(4, "put", "k", "v", "--if-absent", "-w", "json"))[0].wantFields(t, "error token")
}

func TestUnknownOutcomeAndItsRemedy(t *testing.T) {
	sh := start(t, 1)
	sh.prints("-5\n", "incr", "n", "-5")
	// A strict write lands at once, but answers only after the max offset.
	wantParts(t, sh.fails(6, "put", "k", "v", "--strict", "--timeout", "300ms"), "--request-id")
	sh.fails(6, "incr", "n", "--strict", "--timeout", "300ms", "--request-id", "once")
	sh.prints("-4\n", "incr", "n", "--request-id", "once")
	sh.prints("-4", "get", "n")
	sh.via(closedPort).fails(5, "incr", "n", "--timeout", "50ms")
}

func TestChosenTimestamps(t *testing.T) {
	sh := start(t, 1)
	flags := " --endpoints " + sh.endpoints
	wantParts(t, sh.fails(7, "put", "k", "it's", "--at", "-5m"), "past", `kvctl put k 'it'\''s' --at -5m`+flags+" --backfill\n")
	wantParts(t, sh.fails(7, "put", "--at", "+1h", "--", "k", "-v"), "ahead", "kvctl put"+flags+" -- k -v\n")
	wantParts(t, sh.fails(7, "put", "k", "v", "--at", "-2d", "--backfill"), "retention", "kvctl put k v"+flags+"\n")
	wantParts(t, sh.fails(7, "get", "k", "--at", "+1h"), "kvctl get k"+flags+"\n")
	sh.fails(7, "put", "k", "v", "--at", "@0")
	sh.ok("put", "k", "plain", "--at", "now")

	// Neither wait counts against the timeout.
	at := sh.ok("put", "k", "timed", "--at", "+1500ms", "--timeout", "1s")
	sh.prints("timed", "get", "k", "--at", at)
	sh.prints("timed", "get", "k", "--at", "+1500ms", "--timeout", "1s")
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space left") }

func TestFailedOutputIsAFailure(t *testing.T) {
	sh := start(t, 1)
	for _, line := range []string{"put k v", "get k", "export k", "status", "--help"} {
		var stderr bytes.Buffer
		code := run(t.Context(), strings.Fields(line+" -e "+sh.endpoints), streams{out: fullDisk{}, err: &stderr})
		if wantParts(t, stderr.String(), "no space left"); code != 1 {
			t.Errorf("kvctl %s exited %d; want 1", line, code)
		}
	}
}
