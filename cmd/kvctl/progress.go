package main

import (
	"time"

	"github.com/schollz/progressbar/v3"
)

const unknownSize = -1

// progress counts bytes on standard error. The zero value shows nothing. A bar is
// only a courtesy, so failures to draw it are ignored.
type progress struct{ bar *progressbar.ProgressBar }

// progress returns a bar that shows if it is wanted and a person is watching.
func (a *app) progress(action string, size int64, wanted bool) progress {
	if !wanted || !a.errTerminal || size == 0 {
		return progress{}
	}
	return progress{progressbar.NewOptions64(size,
		progressbar.OptionSetWriter(a.err),
		progressbar.OptionSetDescription(action),
		progressbar.OptionShowBytes(true),
		progressbar.OptionShowCount(),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionSetSpinnerChangeInterval(0), // draw only from add, never after close
	)}
}

func (p progress) add(bytes int) {
	if p.bar != nil {
		_ = p.bar.Add(bytes)
	}
}

func (p progress) close() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
