package main

import (
	"context"
	"slices"
	"testing"
	"time"
)

func TestKeysHaveOneSizeAndSortByNumber(t *testing.T) {
	last := ""
	for _, id := range []keyID{0, 9, 10, preloadedKeys, 1<<32 - 1} {
		key := id.String()
		if len(key) != keySize || key <= last {
			t.Errorf("key %d is %q, after %q", uint32(id), key, last)
		}
		last = key
	}
}

func TestCheckValue(t *testing.T) {
	good := standard.newValue().fill(7, 42)
	if version, err := standard.check(7, good); version != 42 || err != nil {
		t.Errorf("a good value gave version %d, %v", version, err)
	}
	if _, err := standard.check(8, good); err == nil {
		t.Error("another key's value passed")
	}
	for i := range good {
		if _, err := standard.check(7, good[:i]); err == nil {
			t.Errorf("a value cut to %d bytes passed", i)
		}
		bad := slices.Clone(good)
		bad[i] ^= 1
		if _, err := standard.check(7, bad); err == nil {
			t.Errorf("a value with byte %d changed passed", i)
		}
	}
}

// editedScans answers a scan correctly, but for what edit does.
type editedScans struct {
	store
	edit func([]pair) []pair
}

func (s editedScans) scan(_ context.Context, start, _ string, limit int, visit func([]byte) error) error {
	var first keyID
	for first.String() != start {
		first++
	}
	for _, p := range s.edit(standard.batch(first, limit)) {
		if err := visit(p.value); err != nil {
			return err
		}
	}
	return nil
}

func TestScanNoticesWrongAnswers(t *testing.T) {
	for name, edit := range map[string]func([]pair) []pair{
		"right":    func(p []pair) []pair { return p },
		"short":    func(p []pair) []pair { return p[:len(p)-1] },
		"gap":      func(p []pair) []pair { return slices.Delete(p, 5, 6) },
		"reversed": func(p []pair) []pair { slices.Reverse(p); return p },
	} {
		if err := scan(t.Context(), newCaller(editedScans{edit: edit}, standard)); (err == nil) != (name == "right") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestUnderstatedStalenessIsAnError(t *testing.T) {
	p := probe{version: 2, acked: time.Now()}
	began := p.acked.Add(30 * time.Millisecond)
	for _, read := range []struct {
		seen        uint64
		reported    time.Duration
		understates bool
	}{
		{seen: 1, reported: 29 * time.Millisecond, understates: true},
		{seen: 1, reported: 30 * time.Millisecond},
		{seen: 2},
	} {
		if err := p.checkStaleness(read.seen, began, read.reported); (err != nil) != read.understates {
			t.Errorf("%+v: got %v", read, err)
		}
	}
}
