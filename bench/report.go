package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// row is a workload's results. A system that did not run it is nil.
type row struct {
	Workload string `json:"workload"`
	// Ratio is above 1 where Tidemark is better, and 0 without both systems.
	Ratio    float64 `json:"ratio,omitzero"`
	Tidemark *result `json:"tidemark,omitzero"`
	Etcd     *result `json:"etcd,omitzero"`
}

func newRow(w workload, ours, theirs *result) row {
	r := row{Workload: w.name, Tidemark: ours, Etcd: theirs}
	if ours != nil && theirs != nil {
		r.Ratio = w.ratio(*ours, *theirs)
	}
	return r
}

func writeJSON(out io.Writer, rows []row) error {
	encoder := json.NewEncoder(out)
	for _, r := range rows {
		if err := encoder.Encode(r); err != nil {
			return err
		}
	}
	return nil
}

func writeTable(out io.Writer, rows []row) error {
	if len(rows) == 0 {
		return nil
	}
	text := "workload\tsystem\trate/s\tp50 ms\tp99 ms\tmax ms\tCPU µs/op\tnetwork B/op\tmemory MB\terrors\tratio\t\n"
	for _, r := range rows {
		text += tableLine(r.Workload, tidemark, r.Tidemark, r.Ratio) + tableLine(r.Workload, etcd, r.Etcd, 0)
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(table, text); err != nil {
		return err
	}
	return table.Flush()
}

func tableLine(workload string, sys *system, r *result, ratio float64) string {
	if r == nil {
		return ""
	}
	return fmt.Sprintf("%s\t%s\t%.0f\t%.2f\t%.2f\t%.0f\t%.1f\t%.0f\t%.0f\t%d\t%s\t%s\n",
		workload, sys.name, r.Rate, r.MedianMS, r.P99MS, r.LongestMS, r.CPUPerOpUS, r.BytesPerOp, r.MemoryMB, r.Errors,
		unlessZero("%.2f×", ratio),
		strings.TrimSpace(unlessZero("reported p99 %.0f ms ", r.ReportedP99MS)+unlessZero("under %.0f puts/s", r.BesideRate)))
}

func unlessZero(format string, figure float64) string {
	if figure == 0 {
		return ""
	}
	return fmt.Sprintf(format, figure)
}
