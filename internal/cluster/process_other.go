//go:build !linux

package cluster

func processSpace() string { return "" }

func gone(int) bool { return false }
