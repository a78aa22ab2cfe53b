package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
)

// bug replaces the one place in a file that has the text old.
type bug struct {
	name           string
	file, old, new string
	// pkg and tests name what must fail.
	pkg, tests string
}

var (
	// A test fails, or stops the process on a broken invariant. A failed build is neither.
	failure = regexp.MustCompile(`(?m)^(--- FAIL: \S+|panic: .*)`)
	// The simulation must say what was wrong, or why a node gave up. Getting stuck does not count.
	evidence    = regexp.MustCompile(`the promise ".*" is broken.*|replicas differ|: n\d+ ended with: .*`)
	seedStarted = regexp.MustCompile(`simulating seed \d+`)
)

func (b bug) catchByItsTest() (string, error) {
	output, err := b.test("-run", b.tests, b.pkg)
	if err != nil {
		return "", err
	}
	if how := failure.Find(output); how != nil {
		return fmt.Sprintf("caught by %.100s", bytes.TrimPrefix(how, []byte("--- FAIL: "))), nil
	}
	return "", fmt.Errorf("%s", bytes.TrimSpace(output))
}

// catchBySimulation goes on past a seed that fails without evidence.
func (b bug) catchBySimulation() (string, error) {
	for next, end := *firstSeed, *firstSeed+*seeds; next < end; {
		output, err := b.test("-run", "TestSimulation", "-timeout=0", "./test/sim", fmt.Sprint("-sim.seed=", next), fmt.Sprint("-sim.seeds=", end-next))
		if err != nil {
			return "", err
		}
		if bytes.HasPrefix(output, []byte("ok")) {
			break
		}
		ran := len(seedStarted.FindAll(output, -1))
		if ran == 0 {
			return "", fmt.Errorf("%s", bytes.TrimSpace(output))
		}
		next += ran
		if how := evidence.Find(output); how != nil {
			return fmt.Sprintf("caught at seed %d: %.130s", next-1, bytes.TrimPrefix(how, []byte(": "))), nil
		}
	}
	return "", fmt.Errorf("no promise was seen broken in %d seeds", *seeds)
}

// plant returns the source of the bug's file, with the bug in it.
func (b bug) plant() ([]byte, error) {
	source, err := os.ReadFile(b.file)
	if err != nil {
		return nil, err
	}
	if n := bytes.Count(source, []byte(b.old)); n != 1 {
		return nil, fmt.Errorf("%s has the text to replace %d times", b.file, n)
	}
	return bytes.Replace(source, []byte(b.old), []byte(b.new), 1), nil
}

// test runs go test with the bug in place, up to the first failure, and returns what it printed.
func (b bug) test(args ...string) (_ []byte, err error) {
	source, err := b.plant()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "planted-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	changed, overlay := filepath.Join(dir, "changed.go"), filepath.Join(dir, "overlay.json")
	replacement, err := json.Marshal(map[string]map[string]string{"Replace": {b.file: changed}})
	err = errors.Join(err, os.WriteFile(overlay, replacement, 0o600), os.WriteFile(changed, source, 0o600))
	if err != nil {
		return nil, err
	}
	cmd := exec.Command("go", append([]string{"test", "-overlay", overlay, "-vet=off", "-count=1", "-failfast"}, args...)...)
	cmd.Env = append(os.Environ(), "TMPDIR="+dir) // the histories that fail go with it
	output, _ := cmd.CombinedOutput()             // the output tells
	return output, nil
}
