package certs

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestIssueKeepsKeysPrivateAndReusesTheAuthority(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	if !must(Issue(dir, []string{"kv1.example"}, time.Hour)) {
		t.Error("the first run made no authority")
	}
	ca := must(os.ReadFile(certPath(dir, caName)))
	if must(Issue(dir, []string{"kv2.example"}, time.Hour)) || !bytes.Equal(ca, must(os.ReadFile(certPath(dir, caName)))) {
		t.Error("the second run replaced the authority")
	}
	keys := must(filepath.Glob(filepath.Join(dir, "*.key")))
	for _, key := range keys {
		if mode := must(os.Stat(key)).Mode(); mode != 0o600 {
			t.Errorf("%s has mode %v", key, mode)
		}
	}
	if node := must(Load(dir, Node)); len(keys) != 5 || node.Covers("kv2.example") != nil || node.Covers("127.0.0.1") != nil || node.Covers("kv1.example") == nil {
		t.Errorf("there are %d keys, or the node has the wrong hosts", len(keys))
	}

	must(0, os.Remove(keyPath(dir, caName)))
	if _, err := Issue(dir, nil, time.Hour); err == nil || !bytes.Equal(ca, must(os.ReadFile(certPath(dir, caName)))) {
		t.Errorf("without the authority's key: %v", err)
	}
	if _, err := Issue(t.TempDir(), []string{"kv1:7420"}, time.Hour); !errors.Is(err, ErrBadHost) {
		t.Errorf("a host with a port: %v", err)
	}
}

func TestLoadNamesWhatIsWrong(t *testing.T) {
	other := t.TempDir()
	must(Issue(other, nil, time.Hour))
	for words, spoil := range map[string]func(dir string) error{
		"expired": func(dir string) error { return second(Issue(dir, nil, -time.Minute)) },
		"unknown authority": func(dir string) error {
			return os.WriteFile(certPath(dir, caName), must(os.ReadFile(certPath(other, caName))), 0o600)
		},
		"no PEM": func(dir string) error { return os.WriteFile(certPath(dir, caName), nil, 0o600) },
		"not admin": func(dir string) error {
			return errors.Join(os.Rename(certPath(dir, "read-only"), certPath(dir, "admin")), os.Rename(keyPath(dir, "read-only"), keyPath(dir, "admin")))
		},
		"no certificate": os.RemoveAll,
	} {
		dir := t.TempDir()
		must(Issue(dir, nil, time.Hour))
		must(0, spoil(dir))
		if _, err := Load(dir, None); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
}

func TestFilesSavedOnWindowsLoad(t *testing.T) {
	dir := t.TempDir()
	must(Issue(dir, nil, time.Hour))
	for _, path := range must(filepath.Glob(filepath.Join(dir, "*"))) {
		text := "\ufeff" + strings.ReplaceAll(string(must(os.ReadFile(path)))+"\n", "\n", "\r\n")
		must(0, os.WriteFile(path, []byte(text), 0o600))
	}
	if _, err := Load(dir, Admin); err != nil {
		t.Error(err)
	}
}

func second[T any](_ T, err error) error { return err }
