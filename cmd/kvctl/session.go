package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/rogpeppe/go-internal/lockedfile"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tidemark-kv/tidemark/client"
)

const (
	sessionMode = 0o600
	// sessionBytes bounds what is read of a file that was named by mistake.
	sessionBytes = 64 << 10
)

// sessionFile is the path of a file that keeps the highest token, or "" for none.
type sessionFile string

// load merges the file's token into s.
func (path sessionFile) load(s *client.Session) error {
	return path.locked(func(f *os.File) error { return mergeFile(s, f) })
}

// save raises the file's token to one that a node has issued. Call it before
// printing what the token covers: whoever reads that may act on it at once.
func (path sessionFile) save(token string) error {
	if token == "" {
		return nil
	}
	return path.locked(func(f *os.File) error {
		// Another process may have gone further since the file was loaded.
		highest := client.NewSession()
		if err := errors.Join(highest.Merge(token), mergeFile(highest, f)); err != nil {
			return err
		}
		// Truncating first would let a crash lose the session.
		n, err := f.WriteAt([]byte(highest.Token()+"\n"), 0)
		if err != nil {
			return err
		}
		return errors.Join(f.Truncate(int64(n)), f.Chmod(sessionMode))
	})
}

// locked calls use with the file, which no other kvctl has meanwhile.
func (path sessionFile) locked(use func(*os.File) error) error {
	if path == "" {
		return nil
	}
	if info, err := os.Stat(string(path)); err == nil && !info.Mode().IsRegular() {
		return usage("session file %s is not a regular file", quote(string(path)))
	}
	f, err := lockedfile.OpenFile(string(path), os.O_RDWR|os.O_CREATE, sessionMode)
	if err == nil {
		err = errors.Join(use(f.File), f.Close())
	}
	if err != nil {
		return fmt.Errorf("session file %s: %w", quote(string(path)), err)
	}
	return nil
}

func mergeFile(s *client.Session, f io.Reader) error {
	text, err := io.ReadAll(io.LimitReader(withoutBOM(f), sessionBytes))
	if err != nil {
		return err
	}
	for token := range strings.FieldsSeq(string(text)) {
		if err := s.Merge(token); err != nil {
			return err
		}
	}
	return nil
}

// withoutBOM drops a byte order mark, and decodes UTF-16 if the mark says so.
func withoutBOM(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}
