package main

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
)

// unknown stands for a figure that cannot be had, as where there is no /proc.
var unknown = math.NaN()

// total adds up a figure over processes and their descendants.
func total(pids []int, figure func(pid int) float64) float64 {
	if len(pids) == 0 {
		return unknown
	}
	var sum float64
	for _, pid := range pids {
		sum += figure(pid)
		lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
		for _, list := range lists {
			children, _ := os.ReadFile(list)
			for child := range bytes.FieldsSeq(children) {
				if n := total([]int{int(number(child, 0))}, figure); !math.IsNaN(n) { // it may have ended
					sum += n
				}
			}
		}
	}
	return sum
}

// cpuSeconds is the time that a process has taken so far, with its children that have ended.
func cpuSeconds(pid int) (seconds float64) {
	const ticksPerSecond, utime, cstime = 100, 11, 14 // fields are counted from after the name
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	for field := utime; field <= cstime; field++ {
		seconds += number(stat[bytes.LastIndexByte(stat, ')')+1:], field) / ticksPerSecond
	}
	return seconds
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

func diskBytes(dir string) (size float64) {
	files, _ := os.ReadDir(dir)
	for _, file := range files {
		if info, err := file.Info(); err == nil {
			size += float64(info.Size())
		}
	}
	return size
}
