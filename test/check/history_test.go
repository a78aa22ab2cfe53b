package check

import (
	"flag"
	"strings"
	"testing"
)

var saved = flag.String("history", "", "a file that a failed test saved, to check again")

func TestSavedHistory(t *testing.T) {
	if *saved == "" {
		t.Skip("no -history was given")
	}
	h, err := Load(*saved)
	if err != nil {
		t.Fatal(err)
	}
	wantVerdict(t, *saved, h.Check(), "")
}

func TestAFailureNamesItsPromiseAndCanBeCheckedAgain(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	write := did(Put, 1, Done, 1, 1)
	for promise, h := range map[string]History{
		"Durable":    {Operations: []Operation{write}},
		"Current":    {Operations: []Operation{write, saw(Absent, 2)}, Stored: []Stored{{"k", write.Result}}},
		"Repeatable": {Reads: []Read{readAt(5, 2), readAt(5, 4)}},
		"Sessions":   {Sessions: [][]Step{{{"k", true, 2, 1}, {"k", false, 1, 2}}}},
	} {
		verdict := h.Verify()
		if wantVerdict(t, promise, verdict, `the promise "`+promise); verdict == nil {
			continue
		}
		complaint, path, _ := strings.Cut(verdict.Error(), "\nthe history is in ")
		loaded, err := Load(path)
		if err != nil {
			t.Fatal(err)
		}
		wantVerdict(t, promise+", loaded", loaded.Check(), complaint)
	}
}
