package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidemark-kv/tidemark/hlc"
)

// apiAdditions returns the pkg lines of one of Go's api files, as input for import.
func apiAdditions(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	var lines strings.Builder
	encoder := json.NewEncoder(&lines)
	for line := range strings.SplitSeq(string(text), "\n") {
		if strings.HasPrefix(line, "pkg ") {
			must(t, encoder.Encode(map[string]string{"key": line, "value": filepath.Base(path)}))
		}
	}
	return lines.String()
}

// It is not parallel, since the imports take all the processor time that they can get.
func TestTheHistoryOfGosAPISurvivesANode(t *testing.T) {
	code, goroot := runToEnd(t, command("go", "env", "GOROOT"))
	if code != 0 {
		t.Fatalf("go env exited with %d", code)
	}
	dir := filepath.Join(strings.TrimSpace(goroot), "api")
	files, err := filepath.Glob(filepath.Join(dir, "go1*.txt"))
	must(t, err)

	c := startCluster(t, 3)
	released, total := map[string]hlc.Timestamp{}, 0
	for minor := range files {
		release := strings.TrimSuffix(fmt.Sprint("go1.", minor), ".0")
		var result struct {
			Imported int           `json:"imported"`
			TS       hlc.Timestamp `json:"ts"`
		}
		output := c.nodes[minor%len(c.nodes)].kvctl(apiAdditions(t, filepath.Join(dir, release+".txt")), "import", "-", "-w", "json")
		must(t, json.Unmarshal([]byte(output), &result))
		released[release], total = result.TS, total+result.Imported
	}
	t.Logf("imported %d lines of %d releases", total, len(released))
	if total < 150_000 {
		t.Fatalf("%s has only %d pkg lines", dir, total)
	}

	victim := c.leader()
	victim.kill()
	for _, n := range c.others(victim) {
		for release, want := range map[string]string{"go1.20": "0", "go1.21": "29", "go1.22": "30", "go1.23": "40"} {
			if got := n.kvctl("", "get", "pkg slices,", "--prefix", "--count", "--at", released[release].String()); got != want {
				t.Errorf("through %s, the package slices had %s entries in %s, want %s", n.name, got, release, want)
			}
		}
	}
}
