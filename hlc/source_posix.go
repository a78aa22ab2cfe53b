//go:build linux || darwin

package hlc

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

var systemSleep sleep

func (system) Boot() time.Duration {
	now := time.Now()
	return systemSleep.boot(kernel{}, time.Duration(now.UnixNano()), now.Sub(monoOrigin))
}

// kernel reads the boot clock itself, with a system call.
type kernel struct{ system }

func (kernel) Boot() time.Duration {
	var ts unix.Timespec
	if err := unix.ClockGettime(bootClock, &ts); err != nil {
		// Every supported kernel has this clock, and no lease is safe without it.
		panic(fmt.Sprintf("hlc: read the boot clock: %v", err))
	}
	return time.Duration(ts.Nano())
}
