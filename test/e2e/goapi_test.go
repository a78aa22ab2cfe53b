package e2e

import (
	"archive/tar"
	"compress/bzip2"
	"encoding/json"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/tidemark-kv/tidemark/hlc"
)

// apiAdditions returns the pkg lines of one of Go's api files, as input for import.
func apiAdditions(t *testing.T, name string, file io.Reader) string {
	t.Helper()
	text, err := io.ReadAll(file)
	must(t, err)
	var lines strings.Builder
	encoder := json.NewEncoder(&lines)
	for line := range strings.SplitSeq(string(text), "\n") {
		if strings.HasPrefix(line, "pkg ") {
			must(t, encoder.Encode(map[string]string{"key": line, "value": name}))
		}
	}
	return lines.String()
}

// It is not parallel, since the imports take all the processor time that they can get.
func TestTheHistoryOfGosAPISurvivesANode(t *testing.T) {
	archive, err := os.Open("testdata/go-api.tar.bz2")
	must(t, err)
	defer func() { must(t, archive.Close()) }()
	files := tar.NewReader(bzip2.NewReader(archive))

	c := startCluster(t, 3)
	released, total := map[string]hlc.Timestamp{}, 0
	for header, err := files.Next(); err != io.EOF; header, err = files.Next() {
		must(t, err)
		var result struct {
			Imported int           `json:"imported"`
			TS       hlc.Timestamp `json:"ts"`
		}
		output := c.nodes[len(released)%len(c.nodes)].kvctl(apiAdditions(t, header.Name, files), "import", "-", "-w", "json")
		must(t, json.Unmarshal([]byte(output), &result))
		released[strings.TrimSuffix(header.Name, ".txt")], total = result.TS, total+result.Imported
	}
	t.Logf("imported %d lines of %d releases", total, len(released))
	if total < 150_000 {
		t.Fatalf("the archive has only %d pkg lines", total)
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
