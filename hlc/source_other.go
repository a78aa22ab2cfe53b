//go:build !linux && !darwin

package hlc

import "time"

// Boot falls back to Go's monotonic clock, which may not count sleep. That
// lets clients build everywhere; leases need Linux or macOS.
func (s system) Boot() time.Duration { return s.Mono() }
