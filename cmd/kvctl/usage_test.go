package main

import (
	"crypto/rand"
	"os/exec"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestEveryHelpHasAnExample(t *testing.T) {
	sh := shell{t: t, endpoints: closedPort}
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		wantParts(t, sh.ok(append(strings.Fields(cmd.CommandPath())[1:], "--help")...), "Examples:\n")
		wantParts(t, cmd.Example, "kvctl ")
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit(new(app).rootCommand())
	wantParts(t, sh.ok("--version"), "kvctl version ")
	wantParts(t, sh.ok("completion", "bash"), "__start_kvctl")
}

func TestBadUsageNeedsNoCluster(t *testing.T) {
	sh := shell{t: t, endpoints: closedPort}
	for line, want := range map[string]string{
		"gett k":                                 "get",
		"get":                                    "Usage: kvctl get",
		"get k --nope":                           "--nope",
		"get a b --prefix":                       "--prefix takes one key",
		"get b a":                                "start is after its end",
		"get zz --hex":                           "hexadecimal",
		"get k --at 2027-01-02T15:04:05":         "zone",
		"get k --at 1798902245":                  "@1798902245",
		"get k --max-staleness 0":                "at least 1ms",
		"get k --at @1 --max-staleness 1s":       "not both",
		"get k --prefix --limit 0":               "from 1 up",
		"get k --token abc":                      "token",
		"get k --timeout 0":                      "--timeout",
		"get k -w yaml":                          "text or json",
		"put k":                                  "kvctl put k ''",
		"put k -dash":                            "goes after --",
		"put k -hello":                           "goes after --",
		"put k v --backfill":                     "needs --at",
		"put k v --request-id=":                  "--request-id is empty",
		"put k v --if-absent --if-version @1":    "both",
		"del k --prefix --if-version @1":         "single key",
		"incr k 1.5":                             "whole number",
		"import no-such-file":                    "no-such-file",
		"debug":                                  "clock or network",
		"debug clock":                            "--skew",
		"debug network -e 127.0.0.1:2 --isolate": "one node",
		"completion csh":                         "csh",
	} {
		wantParts(t, sh.fails(2, strings.Fields(line)...), want)
		report := parseLines(t, sh.fails(2, append([]string{"-w", "json"}, strings.Fields(line)...)...))[0]
		object(report["error"].(map[string]any)).wantFields(t, "code message")
	}
	wantParts(t, sh.fails(2, "put", strings.Repeat("k", 8193), "v"), "key", "8192")
	sh.stdin = rand.Reader // it never ends
	wantParts(t, sh.fails(2, "put", "k"), "value", "3 MiB")
}

func TestEnvironment(t *testing.T) {
	sh := shell{t: t, endpoints: closedPort}
	t.Setenv("KVCTL_OUTPUT", "json")
	t.Setenv("KVCTL_TIMEOUT", "soon")
	t.Setenv("KVCTL_YES", "true") // only global flags have variables
	wantParts(t, sh.fails(2, "now"), `{"error":`, "KVCTL_TIMEOUT")
	wantParts(t, sh.fails(2, "del", "", "--prefix", "--timeout", "1s", "-w", "text"), "kvctl: this would delete every key")
}

func TestShellQuoteRoundTrips(t *testing.T) {
	bash, err := exec.LookPath("bash")
	if err != nil {
		t.Skip("needs bash")
	}
	for _, word := range []string{"plain", "", "two words", "it's", "$HOME *", "~", "é", "a\nb\x1b[0m'\\7\xff"} {
		quoted := shellQuote(word)
		got, err := exec.Command(bash, "-c", "printf %s "+quoted).Output()
		if err != nil || string(got) != word || !isText(quoted, "") {
			t.Errorf("%q is quoted as %q, which a shell reads as %q (%v)", word, quoted, got, err)
		}
	}
}
