//go:build !linux

package e2e

import "syscall"

func childAttributes() *syscall.SysProcAttr { return nil }

func loopback() string { return "127.0.0.1" }
