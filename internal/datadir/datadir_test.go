package datadir

import (
	"errors"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

func open(t *testing.T, fs vfs.FS) *Dir {
	t.Helper()
	d, err := Open(fs, "/node")
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func damage(fs vfs.FS, name string, offset int64) error {
	file, err := fs.OpenReadWrite("/node/"+name, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = file.WriteAt([]byte("junk"), offset)
	return errors.Join(err, file.Close())
}

func TestIdentityAndMarkSurviveAPowerCutAndOneTornCopy(t *testing.T) {
	for _, torn := range markOffsets {
		fs := vfs.NewCrashableMem()
		d := open(t, fs)
		err := errors.Join(d.Store(42), d.Update(func(id *peerpb.Identity) error {
			id.PledgedTo = "someone"
			return nil
		}))
		fs = fs.CrashClone(vfs.CrashCloneCfg{})
		if err := errors.Join(err, damage(fs, markFile, torn)); err != nil {
			t.Fatal(err)
		}
		after := open(t, fs)
		if id := after.Identity(); id.Uid != d.Identity().Uid || id.PledgedTo != "someone" || id.Boot != 2 {
			t.Errorf("the identity is %v, and was %v", id, d.Identity())
		}
		if mark, err := after.Load(); mark != 42 || err != nil {
			t.Errorf("the mark is %d, %v", mark, err)
		}
	}
}

func TestADirectoryThatCannotBeTrustedIsRefused(t *testing.T) {
	for words, spoil := range map[string]func(*Dir) error{
		"use a newer kvnode": func(d *Dir) error {
			return errors.Join(d.Update(func(id *peerpb.Identity) error {
				id.Format++
				return nil
			}), d.Close())
		},
		"NODE is corrupt": func(d *Dir) error { return errors.Join(damage(d.fs, nodeFile, 6), d.Close()) },
		"no NODE file": func(d *Dir) error {
			return errors.Join(d.fs.Remove("/node/NODE"), d.fs.MkdirAll("/node/data", 0o700), d.Close())
		},
		"MARK is corrupt": func(d *Dir) error { return errors.Join(d.Close(), d.fs.Remove("/node/MARK")) },
		"another node":    func(*Dir) error { return nil },
	} {
		fs := vfs.NewMem()
		if err := spoil(open(t, fs)); err != nil {
			t.Fatal(err)
		}
		d, err := Open(fs, "/node")
		if err == nil {
			_, err = d.Load()
		}
		if err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
}
