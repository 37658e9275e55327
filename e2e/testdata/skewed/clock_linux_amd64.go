package main

import (
	"os"
	"syscall"
	"unsafe"
)

var (
	skew      *int64
	realClock uintptr
)

// redirectClock has the runtime read every clock through skewedClock.
func redirectClock()

func init() {
	file, err := os.Open(os.Getenv("SKEW_FILE"))
	if err != nil {
		panic(err)
	}
	defer file.Close()
	shared, err := syscall.Mmap(int(file.Fd()), 0, 8, syscall.PROT_READ, syscall.MAP_SHARED)
	if err != nil {
		panic(err)
	}
	skew = (*int64)(unsafe.Pointer(&shared[0]))
	redirectClock()
}
