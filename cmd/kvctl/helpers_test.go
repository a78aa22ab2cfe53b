package main

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
)

// closedPort is a loopback address that nothing listens on.
const closedPort = "127.0.0.1:1"

// TestMain keeps the developer's own settings, such as a session file, out of the tests.
func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, envPrefix+"_") {
			if err := os.Unsetenv(name); err != nil {
				panic(err)
			}
		}
	}
	m.Run()
}

// shell runs kvctl against some endpoints.
type shell struct {
	t         *testing.T
	endpoints string
	stdin     io.Reader
	terminal  bool
}

// start returns a shell on a new cluster.
func start(t *testing.T, nodes int) shell {
	return shell{t: t, endpoints: strings.Join(nodetest.Start(t, nodes).Addresses(), ",")}
}

func (s shell) withInput(text string) shell {
	s.stdin = strings.NewReader(text)
	return s
}

func (s shell) onTerminal() shell {
	s.terminal = true
	return s
}

func (s shell) via(endpoints string) shell {
	s.endpoints = endpoints
	return s
}

// exits runs a command that must exit with want.
func (s shell) exits(want int, args ...string) (stdout, stderr string) {
	s.t.Helper()
	if s.stdin == nil {
		s = s.withInput("")
	}
	var out, errOut bytes.Buffer
	got := run(s.t.Context(), append([]string{"-e", s.endpoints}, args...), streams{s.stdin, &out, &errOut, s.terminal, s.terminal, s.terminal})
	if got != want {
		s.t.Errorf("kvctl %.200q exited %d; want %d\n%s", args, got, want, &errOut)
	}
	return out.String(), errOut.String()
}

// ok returns the output of a command that must succeed, without its last newline.
func (s shell) ok(args ...string) string {
	s.t.Helper()
	stdout, _ := s.exits(0, args...)
	return strings.TrimSuffix(stdout, "\n")
}

// prints runs a command that must print exactly want, and no diagnostics.
func (s shell) prints(want string, args ...string) {
	s.t.Helper()
	if stdout, stderr := s.exits(0, args...); stdout != want || stderr != "" {
		s.t.Errorf("kvctl %.200q printed %.500q, and %q on standard error; want %.500q", args, stdout, stderr, want)
	}
}

// fails returns the diagnostics of a command that must print nothing else.
func (s shell) fails(code int, args ...string) string {
	s.t.Helper()
	stdout, stderr := s.exits(code, args...)
	if stdout != "" || stderr == "" {
		s.t.Errorf("kvctl %.200q printed %q, and %q on standard error", args, stdout, stderr)
	}
	return stderr
}

// object is a line of JSON as a parser with 64-bit floats sees it.
type object map[string]any

func (s shell) json(args ...string) []object {
	s.t.Helper()
	return parseLines(s.t, s.ok(append([]string{"-w", "json"}, args...)...))
}

func parseLines(t *testing.T, text string) (objects []object) {
	t.Helper()
	for line := range strings.Lines(text) {
		var o object
		if err := json.Unmarshal([]byte(line), &o); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		objects = append(objects, o)
	}
	if len(objects) == 0 {
		t.Fatal("there is no output")
	}
	return objects
}

// text returns a field that must be a string.
func (o object) text(t *testing.T, field string) string {
	t.Helper()
	s, ok := o[field].(string)
	if !ok {
		t.Fatalf("%s is not a string in %v", field, o)
	}
	return s
}

func (o object) wantFields(t *testing.T, fields string) {
	t.Helper()
	for field := range strings.FieldsSeq(fields) {
		if o[field] == nil {
			t.Errorf("%s is missing from %v", field, o)
		}
	}
}

func wantParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func tempFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}
