package disk

import (
	"errors"
	"fmt"
	"syscall"
)

// ErrCorrupt means that what was synced to a file is damaged or gone.
var ErrCorrupt = errors.New("corrupt")

// Corrupt returns an error that names a damaged file.
func Corrupt(path string, detail error) error {
	return fmt.Errorf("%s is %w: %w", path, ErrCorrupt, detail)
}

// Advise adds the remedy to what a node has ended with, if its disk was the cause.
func Advise(err error, dir string) error {
	switch {
	case errors.Is(err, ErrCorrupt):
		return fmt.Errorf("%w\nThis node's data cannot be trusted. Move %s aside and start the node with --join: it comes back as a new member, and copies its data from the others", err, dir)
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return fmt.Errorf("%w\nThe disk of %s is full to the last byte. Nothing that was acknowledged is lost: make room, deleting nothing in that directory, and start the node again", err, dir)
	}
	return err
}
