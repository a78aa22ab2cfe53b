package hlc

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	errOutOfRange = fmt.Errorf("out of range: give a time from %v to %v", Timestamp(0), Max)

	decimalPattern = regexp.MustCompile(`^(\d+)(?:\.(\d+))?$`)
	// The groups are the date, hours and minutes, seconds, zone and counter. All
	// but the date are optional here, so that an error can say which is missing.
	datePattern = regexp.MustCompile(
		`^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d(?:\.\d+)?)?)? ?(Z|[+-]\d\d:\d\d)?(/.*)?$`)
)

// Parse reads an absolute time, in any of these forms:
//
//	2027-01-02T15:04:05.123Z/7   as printed, with the counter
//	2027-01-02 16:04:05+01:00    RFC 3339, with a T or a space
//	@1798902245.123              Unix seconds
//	0x1a2d6ede70300007           the packed value
//
// Digits finer than a millisecond are dropped. For times such as now and -5m,
// see [ParseExpr].
func Parse(s string) (Timestamp, error) {
	e, err := ParseExpr(s)
	if err != nil {
		return 0, err
	}
	if e.Relative() {
		return 0, fmt.Errorf("time %q: a relative time is not accepted here: give one such as %s", s, exampleTime)
	}
	return e.at, nil
}

const exampleTime = "2027-01-02T15:04:05Z"

func parseAbsolute(s string) (Timestamp, error) {
	if seconds, ok := strings.CutPrefix(s, "@"); ok {
		return parseUnix(seconds)
	}
	upper := strings.ToUpper(s)
	if digits, ok := strings.CutPrefix(upper, "0X"); ok {
		return parsePacked(digits)
	}
	if m := datePattern.FindStringSubmatch(upper); m != nil {
		return parseDate(m[1], m[2], m[3], m[4], m[5])
	}
	if decimalPattern.MatchString(s) {
		return 0, ambiguousNumber(s)
	}
	if _, err := ParseDuration(s); err == nil {
		return 0, fmt.Errorf("a duration without a sign is ambiguous: write -%s for the past or +%[1]s for the future", s)
	}
	return 0, fmt.Errorf("not a known form: write it like %s, now, -5m, +2s or @1798902245.123", exampleTime)
}

// ambiguousNumber suggests the readings of a bare number that are in range.
func ambiguousNumber(s string) error {
	const cause = "a bare number is ambiguous"
	if _, err := parseUnix(s); err == nil {
		return fmt.Errorf("%s: write @%s for Unix seconds, or -%[2]ss for that many seconds ago", cause, s)
	}
	n, err := strconv.ParseUint(s, 10, 64)
	switch {
	case err != nil:
		return fmt.Errorf("%s: write Unix seconds like @1798902245.123", cause)
	case n <= uint64(maxMillis):
		return fmt.Errorf("%s: if it is Unix milliseconds, write @%d.%03d", cause, n/1000, n%1000)
	}
	return fmt.Errorf("%s: write %#x for a packed timestamp, or Unix seconds like @1798902245.123", cause, n)
}

func parseUnix(s string) (Timestamp, error) {
	m := decimalPattern.FindStringSubmatch(s)
	if m == nil {
		return 0, errors.New("@ takes the seconds since 1970: write it like @1798902245.123")
	}
	millis, err := strconv.ParseInt(m[1]+(m[2] + "000")[:3], 10, 64)
	if err != nil || millis > maxMillis {
		return 0, fmt.Errorf("%w (@ takes seconds, not milliseconds)", errOutOfRange)
	}
	return pack(millis, 0), nil
}

func parsePacked(digits string) (Timestamp, error) {
	n, err := strconv.ParseUint(digits, 16, 64)
	if err != nil {
		return 0, errors.New("a packed timestamp is 0x and 1 to 16 hexadecimal digits")
	}
	return Timestamp(n), nil
}

func parseDate(date, clock, seconds, zone, suffix string) (Timestamp, error) {
	if clock == "" {
		clock = "00:00"
	}
	if seconds == "" {
		seconds = ":00"
	}
	local := date + "T" + clock + seconds
	if zone == "" {
		return 0, fmt.Errorf("a time without a zone is ambiguous: write %sZ%s for UTC, or give an offset as in %[1]s+01:00%[2]s",
			local, suffix)
	}
	t, err := time.Parse(time.RFC3339, local+zone)
	if err != nil {
		return 0, fmt.Errorf("no such date or time of day: %w", err)
	}
	millis := t.UnixMilli()
	if millis < 0 || millis > maxMillis {
		return 0, errOutOfRange
	}
	if suffix == "" {
		return pack(millis, 0), nil
	}
	counter, err := strconv.ParseUint(suffix[1:], 10, counterBits)
	if err != nil {
		return 0, fmt.Errorf("the counter after the / must be a number from 0 to %d", MaxCounter)
	}
	return pack(millis, uint32(counter)), nil
}
