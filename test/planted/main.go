// Planted checks that the tests can fail. It switches off one guard of the product at a
// time, in a build overlay, and runs the tests that must notice:
//
//	go run ./test/planted [REGEXP]
//
// It exits 1 if a bug goes unnoticed. Run it from the module's root.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// bug replaces the one place in a file that has the text old.
type bug struct {
	name           string
	file, old, new string
	// pkg and tests name what must fail.
	pkg, tests string
}

func main() {
	log.SetFlags(0)
	chosen, err := regexp.Compile(strings.Join(os.Args[1:], "|"))
	if err != nil {
		log.Fatal(err)
	}
	tried, missed := 0, 0
	for _, b := range bugs {
		if !chosen.MatchString(b.name) {
			continue
		}
		began := time.Now()
		verdict, err := b.plant()
		if tried++; err != nil {
			verdict, missed = "MISSED: "+err.Error(), missed+1
		}
		fmt.Printf("%s (%v): %s\n", b.name, time.Since(began).Round(time.Second), verdict)
	}
	if missed > 0 || tried == 0 {
		log.Fatalf("%d of %d bugs went unnoticed", missed, tried)
	}
}

// A test fails, or stops the process on a broken invariant. A failed build is neither.
var failure = regexp.MustCompile(`(?m)^(--- FAIL: \S+|panic: .*)`)

// plant returns how the tests failed.
func (b bug) plant() (_ string, err error) {
	source, err := os.ReadFile(b.file)
	if err != nil {
		return "", err
	}
	if n := bytes.Count(source, []byte(b.old)); n != 1 {
		return "", fmt.Errorf("%s has the text to replace %d times", b.file, n)
	}
	dir, err := os.MkdirTemp("", "planted-")
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	changed, overlay := filepath.Join(dir, "changed.go"), filepath.Join(dir, "overlay.json")
	replacement, err := json.Marshal(map[string]map[string]string{"Replace": {b.file: changed}})
	err = errors.Join(err, os.WriteFile(overlay, replacement, 0o600), os.WriteFile(changed, bytes.Replace(source, []byte(b.old), []byte(b.new), 1), 0o600))
	if err != nil {
		return "", err
	}
	output, _ := exec.Command("go", "test", "-overlay", overlay, "-vet=off", "-count=1", "-failfast", "-run", b.tests, b.pkg).CombinedOutput() // the output tells
	if how := failure.Find(output); how != nil {
		return fmt.Sprintf("caught by %.100s", bytes.TrimPrefix(how, []byte("--- FAIL: "))), nil
	}
	return "", fmt.Errorf("%s", bytes.TrimSpace(output))
}
