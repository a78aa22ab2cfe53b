package hlc

import (
	"strings"
	"testing"
	"time"
)

// exprNow is the present for the relative forms.
var exprNow = base + 3

var accepted = []struct {
	text     string
	want     Timestamp
	relative bool
}{
	{"2027-01-02T15:04:05.123Z/7", base + 7, false},
	{"2027-01-02T15:04:05.123Z", base, false},
	{"2027-01-02t15:04:05.123999z", base, false},
	{" 2027-01-02 16:04:05.123+01:00\n", base, false},
	{"2027-01-02T10:04:05-05:00", base.Add(-123 * time.Millisecond), false},
	{"2027-01-02T15:04Z", base.Add(-5123 * time.Millisecond), false},
	{"@1798902245.123", base, false},
	{"@1798902245.1239", base, false},
	{"@1798902245.1", base.Add(-23 * time.Millisecond), false},
	{"@0", 0, false},
	{"0x1a2d6ede70300007", base + 7, false},
	{"now", exprNow, true},
	{"+2s", exprNow.Add(2 * time.Second), true},
	{"-5m", exprNow.Add(-5 * time.Minute), true},
	{"-250ms", exprNow.Add(-250 * time.Millisecond), true},
	{"-2d", exprNow.Add(-48 * time.Hour), true},
	{"-1.5d", exprNow.Add(-36 * time.Hour), true},
	{"-1d12h30m", exprNow.Add(-36*time.Hour - 30*time.Minute), true},
}

var refused = map[string]string{ // the text, and what its error must say
	"":                             "not a known form",
	"yesterday":                    "not a known form",
	"2027-01-02T15:04:05":          "without a zone is ambiguous: write 2027-01-02T15:04:05Z",
	"2027-01-02 15:04:05.123/7":    "write 2027-01-02T15:04:05.123Z/7",
	"2027-01-02":                   "write 2027-01-02T00:00:00Z",
	"2027-02-30T00:00:00Z":         "day out of range",
	"1969-12-31T23:59:59Z":         "out of range",
	"2600-01-01T00:00:00Z":         "out of range",
	"2027-01-02T15:04:05Z/1048576": "from 0 to 1048575",
	"2027-01-02T15:04:05Z/":        "from 0 to 1048575",
	"1798902245":                   "bare number is ambiguous: write @1798902245",
	"1798902245123":                "write @1798902245.123",
	"1886285720582094855":          "write 0x1a2d6e",
	"@1798902245123":               "seconds, not milliseconds",
	"@-1":                          "seconds since 1970",
	"0x":                           "hexadecimal",
	"0x1ffffffffffffffff":          "hexadecimal",
	"5m":                           "write -5m for the past or +5m",
	"-5":                           "write -5s, -5m",
	"-":                            "not a duration",
	"-1w":                          "not a duration",
	"--5m":                         "not a duration",
	"+999999d":                     "at most 292 years",
	"-30000d":                      "out of range",
}

func resolve(text string) (Timestamp, error) {
	e, err := ParseExpr(text)
	if err != nil {
		return 0, err
	}
	return e.Resolve(exprNow)
}

func TestAcceptedForms(t *testing.T) {
	for _, c := range accepted {
		if got, err := resolve(c.text); err != nil || got != c.want {
			t.Errorf("%q = %v, %v; want %v", c.text, got, err, c.want)
		}
		if e, _ := ParseExpr(c.text); e.Relative() != c.relative || e.IsNow() != (c.text == "now") {
			t.Errorf("%q: Relative = %v, IsNow = %v", c.text, e.Relative(), e.IsNow())
		}
		if _, err := Parse(c.text); (err != nil) != c.relative {
			t.Errorf("Parse(%q): error %v; want one exactly for a relative time", c.text, err)
		}
	}
}

func TestErrorsShowTheFix(t *testing.T) {
	for text, want := range refused {
		if _, err := resolve(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: error %v, want one with %q", text, err, want)
		}
	}
}

func FuzzParseExpr(f *testing.F) {
	for _, c := range accepted {
		f.Add(c.text)
	}
	for text := range refused {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ts, err := resolve(text)
		if err != nil {
			return
		}
		if back, err := Parse(ts.String()); err != nil || back != ts {
			t.Errorf("%q gave %v, which parses back as %v, %v", text, ts, back, err)
		}
		if strings.HasPrefix(text, "-") && ts > exprNow || strings.HasPrefix(text, "+") && ts < exprNow {
			t.Errorf("%q gave %v, on the wrong side of %v", text, ts, exprNow)
		}
	})
}
