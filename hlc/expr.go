package hlc

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// Expr is a time as a person wrote it: absolute, or relative to a present that
// is supplied later. The zero Expr is the zero timestamp.
type Expr struct {
	relative bool
	at       Timestamp     // when absolute
	shift    time.Duration // when relative
}

// ParseExpr reads what [Parse] does, and also "now" and a signed duration such
// as -5m, -2d, -1d12h or +2s. A day is 24 hours.
func ParseExpr(s string) (Expr, error) {
	var (
		e   Expr
		err error
	)
	switch text := strings.TrimSpace(s); {
	case strings.EqualFold(text, "now"):
		e.relative = true
	case strings.HasPrefix(text, "+"), strings.HasPrefix(text, "-"):
		e.relative = true
		e.shift, err = parseShift(text)
	default:
		e.at, err = parseAbsolute(text)
	}
	if err != nil {
		return Expr{}, fmt.Errorf("time %q: %w", s, err)
	}
	return e, nil
}

// Relative reports whether e depends on the present.
func (e Expr) Relative() bool { return e.relative }

// IsNow reports whether e is the present itself.
func (e Expr) IsNow() bool { return e.relative && e.shift == 0 }

// Resolve returns the timestamp that e names when the present is now. An
// absolute e ignores now.
func (e Expr) Resolve(now Timestamp) (Timestamp, error) {
	if !e.relative {
		return e.at, nil
	}
	if millis := now.millis() + e.shift.Milliseconds(); millis < 0 || millis > maxMillis {
		return 0, fmt.Errorf("%v from %v: %w", e.shift, now, errOutOfRange)
	}
	return now.Add(e.shift), nil
}

// parseShift reads a duration that begins with its sign.
func parseShift(s string) (time.Duration, error) {
	if decimalPattern.MatchString(s[1:]) {
		return 0, fmt.Errorf("a number without a unit is ambiguous: write %ss, %[1]sm, %[1]sh or %[1]sd", s)
	}
	d, err := ParseDuration(s[1:])
	if s[0] == '-' {
		d = -d
	}
	return d, err
}

const day = 24 * time.Hour

var (
	// The groups are the number of days, and the rest in the time package's units.
	durationPattern = regexp.MustCompile(`^(?:(\d+(?:\.\d+)?)d)?((?:\d+(?:\.\d+)?(?:h|m|s|ms|us|µs|ns))*)$`)

	errTooLong = errors.New("out of range: a relative time spans at most 292 years; give a date instead")
)

// ParseDuration reads an unsigned duration, which may begin with days.
func ParseDuration(s string) (time.Duration, error) {
	m := durationPattern.FindStringSubmatch(s)
	if m == nil || s == "" {
		return 0, errors.New("not a duration: write it like -5m, -1d12h or +2s, in d, h, m, s or ms")
	}
	// The time package has no days, so read them as hours and scale.
	daysAsHours, errDays := time.ParseDuration("0" + m[1] + "h")
	rest, errRest := time.ParseDuration("0s" + m[2])
	const longest = time.Duration(1<<63 - 1)
	if errDays != nil || errRest != nil || daysAsHours > (longest-rest)/24 {
		return 0, errTooLong
	}
	return daysAsHours*24 + rest, nil
}
