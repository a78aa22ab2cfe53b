package main

import (
	"slices"
	"testing"
)

// Running the bugs takes too long for every change, and a change is what makes one stale.
func TestEveryBugCanBePlanted(t *testing.T) {
	t.Chdir("../..")
	for _, b := range slices.Concat(basicBugs, bugs) {
		if _, err := b.plant(); err != nil {
			t.Errorf("%s: %v", b.name, err)
		}
	}
}
