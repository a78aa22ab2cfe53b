package check

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
)

// second is a timestamp, on clocks that are right.
func second(n int) hlc.Timestamp { return hlc.FromTime(time.Unix(int64(n), 0)) }

func entry(key string, value int64, written int) Entry {
	return Entry{Key: key, Version: Version{value, second(written)}}
}

// The edits, looks and events of goodTimeline, by index.
const (
	putA, putB, backfillA, deleteBoth, revertBoth = 0, 1, 2, 3, 4

	getB, pastScan, diffBoth, versionsOfA, lastScan = 0, 1, 2, 3, 4

	backfilledA, expiredB, deletedA, revertedA = 2, 3, 4, 5
)

// goodTimeline has these edits:
//
//	10  a = 1
//	20  b = 2, until 40
//	30  a = 3, backfilled to 5
//	50  both are deleted
//	60  both are reverted to 7
func goodTimeline() *Timeline {
	a, b, both := []string{"a"}, []string{"b"}, []string{"a", "b"}
	a1, b2, a3, restored := entry("a", 1, 10), entry("b", 2, 20), entry("a", 3, 5), entry("a", 3, 60)
	b2.Expires = second(40)
	edit := func(at int, e Edit) Edit {
		e.Start, e.End, e.Made = time.Duration(at)*time.Second, time.Duration(at+1)*time.Second, second(at)
		return e
	}
	look := func(at int, l Look) Look {
		l.Start, l.End, l.Timestamp = time.Duration(at)*time.Second, time.Duration(at+1)*time.Second, cmp.Or(l.Timestamp, second(at))
		return l
	}
	return &Timeline{
		Edits: []Edit{
			edit(10, Edit{Verb: PutAhead, Keys: a, Value: 1, Chosen: second(10)}),
			edit(20, Edit{Verb: PutTTL, Keys: b, Value: 2, TTL: 20 * time.Second}),
			edit(30, Edit{Verb: Backfill, Keys: a, Value: 3, Chosen: second(5)}),
			edit(50, Edit{Verb: DeleteSpan, Keys: both, Count: 1}),
			edit(60, Edit{Verb: Revert, Keys: both, Chosen: second(7), Count: 1}),
		},
		Looks: []Look{
			look(35, Look{Verb: Get, Moment: Current, Keys: b, Found: []Entry{b2}}),
			look(45, Look{Verb: Scan, Moment: Past, Keys: both, Timestamp: second(25), Found: []Entry{a1, b2}}),
			look(45, Look{Verb: Diff, Moment: Current, Keys: both, From: second(7), Before: []Entry{a3}, Found: []Entry{a1}}),
			look(55, Look{Verb: ListVersions, Moment: Bounded, Keys: a, From: second(1), Found: []Entry{entry("a", Absent, 50), a1, a3}}),
			look(65, Look{Verb: Scan, Moment: Current, Keys: both, Found: []Entry{restored}}),
		},
		Watch: []Event{
			{Entry: a1, Timestamp: second(10), Last: true},
			{Entry: b2, Timestamp: second(20), Last: true},
			{Entry: a3, Timestamp: second(30), Last: true, Superseded: true},
			{Entry: Entry{Key: "b"}, Timestamp: second(40), Last: true, Expiry: true},
			{Entry: Entry{Key: "a"}, Timestamp: second(50), Last: true},
			{Entry: restored, Timestamp: second(60), Last: true},
		},
	}
}

func TestTimelineChecker(t *testing.T) {
	type timeline = *Timeline
	readAt7 := func(h timeline, began time.Duration, found ...Entry) {
		h.Looks[pastScan] = Look{Verb: Scan, Moment: Past, Keys: []string{"a"}, Start: began, End: began + time.Second, Timestamp: second(7), Found: found}
	}
	missBackfill := func(h timeline) {
		h.Edits[revertBoth].Count, h.Looks[lastScan].Found, h.Watch = 0, nil, h.Watch[:revertedA]
	}
	for name, tc := range map[string]struct {
		spoil     func(timeline)
		complaint string
	}{
		"nothing wrong":                   {func(timeline) {}, ""},
		"a replica that lacks a backfill": {func(h timeline) { readAt7(h, time.Minute) }, ""},
		"a replica that has a backfill":   {func(h timeline) { readAt7(h, time.Minute, entry("a", 3, 5)) }, ""},
		"a revert that races a backfill":  {func(h timeline) { missBackfill(h); h.Edits[backfillA].End = time.Hour }, ""},
		"a history that says it is cut":   {func(h timeline) { l := &h.Looks[versionsOfA]; l.Found, l.Collected = l.Found[:2], second(10) }, ""},
		"a backfill seen before it began": {func(h timeline) { readAt7(h, 0, entry("a", 3, 5)) }, "should have found"},
		"a revert that misses a backfill": {missBackfill, "should have changed 1"},
		"a miscounted deletion":           {func(h timeline) { h.Edits[deleteBoth].Count = 2 }, "should have changed 1"},
		"a write ahead that is late":      {func(h timeline) { h.Edits[putA].Chosen-- }, "missed its time"},
		"a backfill over a version":       {func(h timeline) { h.Edits[backfillA].Chosen = second(10) }, "replaced"},
		"a write below an earlier one":    {func(h timeline) { h.Edits[putA].Start = time.Hour }, "landed below"},
		"a short scan":                    {func(h timeline) { h.Looks[pastScan].Found = h.Looks[pastScan].Found[:1] }, "should have found"},
		"a scan out of order":             {func(h timeline) { slices.Reverse(h.Looks[pastScan].Found) }, "out of order"},
		"a scan beyond its span":          {func(h timeline) { h.Looks[pastScan].Keys = []string{"a"} }, "outside"},
		"an expired value is read":        {func(h timeline) { h.Looks[getB].Timestamp = second(40) }, "should have found"},
		"an expiry that is late":          {func(h timeline) { h.Looks[getB].Start = 45 * time.Second }, "on time"},
		"an expiry that is early":         {func(h timeline) { h.Looks[getB].Timestamp, h.Looks[getB].Found = second(40), nil }, "on time"},
		"a stale scan":                    {func(h timeline) { h.Looks[lastScan].Timestamp, h.Looks[lastScan].Found = second(55), nil }, "missed a version"},
		"a diff that misses a key":        {func(h timeline) { h.Looks[diffBoth].Before, h.Looks[diffBoth].Found = nil, nil }, "went from"},
		"a diff with a wrong side":        {func(h timeline) { h.Looks[diffBoth].Before[0] = Entry{Key: "a"} }, "went from"},
		"a history that is cut silently":  {func(h timeline) { h.Looks[versionsOfA].Found = h.Looks[versionsOfA].Found[:2] }, "lacks"},
		"a history with a refused write":  {func(h timeline) { l := &h.Looks[versionsOfA]; l.Found = append(l.Found, entry("a", 9, 2)) }, "nothing wrote"},
		"a watch that misses a backfill":  {func(h timeline) { h.Watch = slices.Delete(h.Watch, backfilledA, backfilledA+1) }, "never told"},
		"a watch that misses an expiry":   {func(h timeline) { h.Watch = slices.Delete(h.Watch, expiredB, expiredB+1) }, "add up to"},
		"a watch with an early expiry":    {func(h timeline) { h.Watch[expiredB].Timestamp-- }, "not the expiry"},
		"a watch that repeats an event":   {func(h timeline) { h.Watch = slices.Insert(h.Watch, deletedA, h.Watch[deletedA]) }, "came after"},
		"a watch with a refused write":    {func(h timeline) { h.Watch = append(h.Watch, Event{Entry: entry("a", 9, 70), Timestamp: second(70)}) }, "nothing wrote"},
		"a watch that takes old for new":  {func(h timeline) { h.Watch[backfilledA].Superseded = false }, "add up to"},
		"a put with another time to live": {func(h timeline) { h.Edits[putB].TTL += time.Second }, "should have"},
	} {
		h := goodTimeline()
		tc.spoil(h)
		wantVerdict(t, name, h.Check(true), tc.complaint)
	}
}
