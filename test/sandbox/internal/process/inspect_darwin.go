package process

import (
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"
)

// Values of p_stat, from sys/proc.h.
const (
	statusStopped = 4
	statusZombie  = 5
)

// inspect returns a value that no other process with this PID will ever have, and the process's state.
func inspect(pid int) (birth string, state State) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil || pid == 0 || int(info.Proc.P_pid) != pid {
		return "", Stopped
	}
	birth = fmt.Sprintf("%d.%06d", info.Proc.P_starttime.Sec, info.Proc.P_starttime.Usec)
	switch info.Proc.P_stat {
	case statusZombie:
		return birth, Stopped
	case statusStopped:
		return birth, Paused
	}
	return birth, Running
}

func attributes(detach bool) *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: detach} }
