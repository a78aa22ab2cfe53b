//go:build linux || darwin

package hlc

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

func (system) Boot() time.Duration {
	var ts unix.Timespec
	if err := unix.ClockGettime(bootClock, &ts); err != nil {
		// Every supported kernel has this clock, and no lease is safe without it.
		panic(fmt.Sprintf("hlc: read the boot clock: %v", err))
	}
	return time.Duration(ts.Nano())
}
