package main

import (
	"cmp"
	"slices"
	"time"
)

// tally is what callers saw. Keeping every latency is exact, and costs an append.
type tally struct {
	latencies []time.Duration // of the operations that succeeded
	reported  []time.Duration // the staleness that reads claimed
	longest   time.Duration   // failures included, so that giving up never looks fast
	errors    int
	firstErr  error
}

func (t *tally) record(latency time.Duration, err error) {
	t.longest = max(t.longest, latency)
	if err != nil {
		t.errors++
		t.firstErr = cmp.Or(t.firstErr, err)
		return
	}
	t.latencies = append(t.latencies, latency)
}

func (t *tally) forgetTimes() {
	t.latencies, t.reported, t.longest = t.latencies[:0], t.reported[:0], 0
}

func (t *tally) add(other tally) {
	t.latencies = append(t.latencies, other.latencies...)
	t.reported = append(t.reported, other.reported...)
	t.longest = max(t.longest, other.longest)
	t.addErrors(other)
}

func (t *tally) addErrors(other tally) {
	t.errors += other.errors
	t.firstErr = cmp.Or(t.firstErr, other.firstErr)
}

// outcome is the tally of a whole load.
type outcome struct {
	tally
	elapsed time.Duration
	weight  int
}

func (o outcome) count() float64 { return float64(len(o.latencies) * o.weight) }

func (o outcome) rate() float64 {
	if o.count() == 0 {
		return 0
	}
	return o.count() / o.elapsed.Seconds()
}

// result is one system's figures for a workload. CPU and memory are the servers' sum.
type result struct {
	Rate          float64 `json:"rate"`
	MedianMS      float64 `json:"p50_ms"`
	P99MS         float64 `json:"p99_ms"`
	LongestMS     float64 `json:"max_ms"`
	CPUPerOpUS    float64 `json:"cpu_us_per_op"`
	BytesPerOp    float64 `json:"network_bytes_per_op"`
	MemoryMB      float64 `json:"memory_mb"`
	Errors        int     `json:"errors"`
	ReportedP99MS float64 `json:"reported_staleness_p99_ms,omitzero"`
	BesideRate    float64 `json:"background_rate,omitzero"`
}

// newResult needs at least one operation to have succeeded.
func newResult(measured, beside outcome, used usage) result {
	operations := measured.count() + beside.count()
	return result{
		Rate:          measured.rate(),
		MedianMS:      milliseconds(percentile(measured.latencies, 50)),
		P99MS:         milliseconds(percentile(measured.latencies, 99)),
		LongestMS:     milliseconds(measured.longest),
		CPUPerOpUS:    used.cpuSeconds * 1e6 / operations,
		BytesPerOp:    float64(used.sentBytes) / operations,
		MemoryMB:      float64(used.residentBytes) / 1e6,
		Errors:        measured.errors,
		ReportedP99MS: milliseconds(percentile(measured.reported, 99)),
		BesideRate:    beside.rate(),
	}
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// percentile sorts samples, and returns the least that p percent do not exceed.
func percentile(samples []time.Duration, p int) time.Duration {
	if len(samples) == 0 {
		return 0
	}
	slices.Sort(samples)
	return samples[(len(samples)*p+99)/100-1]
}

// summarize takes the median of each figure, but the sum of the errors. It
// returns nil for no runs.
func summarize(runs []result) *result {
	if len(runs) == 0 {
		return nil
	}
	median := func(figure func(result) float64) float64 {
		sorted := slices.SortedFunc(slices.Values(runs), func(a, b result) int { return cmp.Compare(figure(a), figure(b)) })
		return (figure(sorted[(len(runs)-1)/2]) + figure(sorted[len(runs)/2])) / 2
	}
	sum := &result{
		Rate:          median(func(r result) float64 { return r.Rate }),
		MedianMS:      median(func(r result) float64 { return r.MedianMS }),
		P99MS:         median(func(r result) float64 { return r.P99MS }),
		LongestMS:     median(func(r result) float64 { return r.LongestMS }),
		CPUPerOpUS:    median(func(r result) float64 { return r.CPUPerOpUS }),
		BytesPerOp:    median(func(r result) float64 { return r.BytesPerOp }),
		MemoryMB:      median(func(r result) float64 { return r.MemoryMB }),
		ReportedP99MS: median(func(r result) float64 { return r.ReportedP99MS }),
		BesideRate:    median(func(r result) float64 { return r.BesideRate }),
	}
	for _, r := range runs {
		sum.Errors += r.Errors
	}
	return sum
}
