package hlc

import "golang.org/x/sys/unix"

// Unlike Linux's clock of the same name, this one runs during sleep.
const bootClock = unix.CLOCK_MONOTONIC
