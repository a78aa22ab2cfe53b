package examples_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
)

func TestExamplesPrintWhatTheirGuidesShow(t *testing.T) {
	follower := nodetest.Start(t, 3).Addresses()[2]
	for _, name := range []string{"config", "logins", "scheduler"} {
		guide, err := os.ReadFile("../docs/guide-" + name + ".md")
		if err != nil {
			t.Fatal(err)
		}
		for range 2 { // a second run finds the first one's keys
			output, err := exec.CommandContext(t.Context(), "go", "run", "./"+name, "-e", follower).CombinedOutput()
			if shown := "$ go run ./examples/" + name + "\n" + string(output) + "```"; err != nil || !strings.Contains(string(guide), shown) {
				t.Errorf("%s: %v\n%s", name, err, output)
			}
		}
	}
}
