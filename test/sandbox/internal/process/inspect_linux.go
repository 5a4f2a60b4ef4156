package process

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"syscall"
)

// Positions in /proc/PID/stat, counted from the field after the program's name.
const (
	stateField     = 0
	threadsField   = 17
	startTimeField = 19
)

// inspect returns a value that no other process with this PID will ever have, and the process's state.
func inspect(pid int) (birth string, state State) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return "", Stopped
	}
	// The name may itself hold spaces and parentheses.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= startTimeField {
		return "", Stopped
	}
	// Start times count from boot.
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	birth = fields[startTimeField] + "@" + string(bytes.TrimSpace(boot))
	switch fields[stateField] {
	case "Z", "X":
		// Its ports stay taken until the last thread is gone.
		if threads := fields[threadsField]; threads == "0" || threads == "1" {
			return birth, Stopped
		}
	case "T":
		return birth, Paused
	}
	return birth, Running
}

func attributes(detach bool) *syscall.SysProcAttr {
	if detach {
		return &syscall.SysProcAttr{Setsid: true}
	}
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
