package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"
)

// unknown stands for a figure that cannot be had, as where there is no /proc.
var unknown = math.NaN()

// cpuSeconds is the user and system time that a process has taken so far.
func cpuSeconds(pid int) float64 {
	const ticksPerSecond, utime, stime = 100, 11, 12 // fields are counted from after the name
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := stat[bytes.LastIndexByte(stat, ')')+1:]
	return (number(fields, utime) + number(fields, stime)) / ticksPerSecond
}

// peakMiB is the most memory that a process has held. The figure that wait
// returns would not do: a child inherits its parent's peak there.
func peakMiB(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, kib, _ := bytes.Cut(status, []byte("VmHWM:"))
	return number(kib, 0) / 1024
}

func number(text []byte, field int) float64 {
	if fields := bytes.Fields(text); field < len(fields) {
		if n, err := strconv.ParseFloat(string(fields[field]), 64); err == nil {
			return n
		}
	}
	return unknown
}

func diskBytes(dir string) float64 {
	var total int64
	err := filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			total += info.Size()
		}
		return err
	})
	if err != nil {
		return unknown
	}
	return float64(total)
}
