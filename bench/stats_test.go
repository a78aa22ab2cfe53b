package main

import (
	"errors"
	"testing"
	"time"
)

func TestResultOfKnownLatencies(t *testing.T) {
	var a, b tally
	a.record(time.Hour, errors.New("in the warm-up"))
	a.record(time.Hour, nil)
	a.forgetTimes()
	for ms := range time.Duration(50) {
		a.record((100-ms)*time.Millisecond, nil)
		b.record((1+ms)*time.Millisecond, nil)
	}
	b.record(time.Second, errors.New("timed out"))
	a.add(b)

	got := newResult(outcome{tally: a, elapsed: 2 * time.Second, weight: 10}, outcome{}, usage{cpuSeconds: 0.5, residentBytes: 3e6, sentBytes: 7000})
	want := result{Rate: 500, MedianMS: 50, P99MS: 99, LongestMS: 1000, CPUPerOpUS: 500, BytesPerOp: 7, MemoryMB: 3, Errors: 2}
	if got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestPercentileOfFewSamples(t *testing.T) {
	if got := percentile([]time.Duration{3, 1, 2}, 99); got != 3 {
		t.Errorf("the 99th percentile of three is %v, want the largest", got)
	}
	if got := percentile([]time.Duration{7}, 50); got != 7 {
		t.Errorf("the median of one is %v, want that one", got)
	}
}

func TestSummaryTakesMediansAndKeepsEveryError(t *testing.T) {
	runs := []result{{Rate: 900, P99MS: 2, Errors: 1}, {Rate: 10, P99MS: 1}, {Rate: 20, P99MS: 8}}
	if got, want := *summarize(runs), (result{Rate: 20, P99MS: 2, Errors: 1}); got != want {
		t.Errorf("three runs: got %+v, want %+v", got, want)
	}
	if got, want := *summarize(runs[1:]), (result{Rate: 15, P99MS: 4.5}); got != want {
		t.Errorf("two runs: got %+v, want %+v", got, want)
	}
}

func TestEveryRatioIsAboveOneWhenWeAreBetter(t *testing.T) {
	fast, slow := result{Rate: 200, MedianMS: 1, LongestMS: 5}, result{Rate: 100, MedianMS: 2, LongestMS: 10}
	for _, w := range workloads {
		if !w.runsOn(etcd) {
			continue
		}
		if got := newRow(w, &fast, &slow).Ratio; got != 2 {
			t.Errorf("%s: twice as good has the ratio %v", w.name, got)
		}
	}
}
