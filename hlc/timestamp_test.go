package hlc

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// base is 2027-01-02T15:04:05.123Z/0.
var base = FromTime(time.Date(2027, 1, 2, 15, 4, 5, 123e6, time.UTC))

func TestArithmetic(t *testing.T) {
	for name, c := range map[string]struct{ got, want Timestamp }{
		"before 1970":           {FromTime(time.Unix(-1, 0)), 0},
		"the zero time":         {FromTime(time.Time{}), 0},
		"after the last year":   {FromTime(time.Date(2600, 1, 1, 0, 0, 0, 0, time.UTC)), Max},
		"overflowing UnixMilli": {FromTime(time.Unix(1<<60, 0)), Max},
		"part of a millisecond": {FromTime(base.Time().Add(999 * time.Microsecond)), base},
		"add keeps the counter": {(base + 7).Add(-time.Second), FromTime(base.Time().Add(-time.Second)) + 7},
		"add saturates below":   {base.Add(math.MinInt64), 0},
		"add saturates above":   {(Max - 5).Add(time.Millisecond), Max},
		"the counter carries":   {base + MaxCounter + 1, base.Add(time.Millisecond)},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %v, want %v", name, c.got, c.want)
		}
	}
	if d := base.Sub(base.Add(time.Hour) + 9); d != -time.Hour {
		t.Errorf("Sub = %v, want -1h", d)
	}
	if d := Max.Sub(0); d != math.MaxInt64 {
		t.Errorf("Max.Sub(0) = %v, want it to saturate", d)
	}
}

func TestPrintAndParseBack(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	cases := []Timestamp{0, 1, MaxCounter, base, Max}
	for range 2000 {
		cases = append(cases, Timestamp(rng.Uint64()))
	}
	for _, want := range cases {
		for _, text := range []string{want.String(), fmt.Sprintf("%#x", uint64(want))} {
			if got, err := Parse(text); err != nil || got != want {
				t.Fatalf("Parse(%q) = %v, %v; want %v", text, got, err, want)
			}
		}
	}
}

func TestJSONIsAString(t *testing.T) {
	text, err := json.Marshal(base + 7)
	if want := `"2027-01-02T15:04:05.123Z/7"`; err != nil || string(text) != want {
		t.Fatalf("Marshal = %s, %v; want %s", text, err, want)
	}
	var got Timestamp
	if err := json.Unmarshal(text, &got); err != nil || got != base+7 {
		t.Errorf("Unmarshal = %v, %v", got, err)
	}
	if err := json.Unmarshal([]byte(`"now"`), &got); err == nil {
		t.Error("Unmarshal accepted a relative time")
	}
}

func TestEventsOrderByTimestampThenNode(t *testing.T) {
	want := []Event{{base, 2}, {base, 9}, {base + 1, 1}}
	got := []Event{want[2], want[1], want[0]}
	slices.SortFunc(got, Event.Compare)
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
