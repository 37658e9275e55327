package main

import (
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
)

var columns = []struct {
	title, format string
	field         func(*result) *float64
}{
	{"delivered/s", "%.0f", func(r *result) *float64 { return &r.rate }},
	{"of relay", "%.1f%%", func(r *result) *float64 { return &r.share }},
	{"  p50 ms", "%.2f", func(r *result) *float64 { return &r.p50 }},
	{"  p99 ms", "%.2f", func(r *result) *float64 { return &r.p99 }},
	{"CPU µs/event", "%.0f", func(r *result) *float64 { return &r.cpu }},
	{"peak MiB", "%.1f", func(r *result) *float64 { return &r.peak }},
	{"WAL B/event", "%.0f", func(r *result) *float64 { return &r.wal }},
	{"disk B/event", "%.0f", func(r *result) *float64 { return &r.disk }},
	{"repeats", "%.0f", func(r *result) *float64 { return &r.repeats }},
}

const labelWidth = len("belay median")

func printHeading(out io.Writer, o options, s scenario) {
	line := fmt.Sprintf("\n%s: %d events of %d bytes, %d connections", s.name, s.events, o.size, connections)
	if s.rate > 0 {
		line += fmt.Sprintf(", %d a second", s.rate)
	}
	if o.database != sqlite {
		line += ", on PostgreSQL"
	}
	if s.door.prepare != nil {
		line += fmt.Sprintf(", -apps %d", o.apps)
	}
	line += fmt.Sprintf(" (%d cores, %s)\n%*s", runtime.NumCPU(), runtime.Version(), labelWidth, "")
	for _, c := range columns {
		line += "  " + c.title
	}
	fmt.Fprintln(out, line)
}

func printRow(out io.Writer, label string, r result) {
	line := fmt.Sprintf("%-*s", labelWidth, label)
	for _, c := range columns {
		cell := "-"
		if value := *c.field(&r); !math.IsNaN(value) {
			cell = fmt.Sprintf(c.format, value)
		}
		line += fmt.Sprintf("  %*s", len([]rune(c.title)), cell)
	}
	fmt.Fprintln(out, line)
}

// median takes each column's median on its own.
func median(runs []result) result {
	var m result
	values := make([]float64, len(runs))
	for _, c := range columns {
		for i := range runs {
			values[i] = *c.field(&runs[i])
		}
		slices.Sort(values)
		*c.field(&m) = (values[(len(values)-1)/2] + values[len(values)/2]) / 2
	}
	return m
}
