package testenv

import (
	"syscall"
	"time"
)

// CPUTime gives the processor time that f takes, with that of the programs it runs. Unlike the clock's
// time, it holds on a busy machine.
func CPUTime(f func()) time.Duration {
	start := OwnCPUTime() + used(syscall.RUSAGE_CHILDREN)
	f()
	return OwnCPUTime() + used(syscall.RUSAGE_CHILDREN) - start
}

// OwnCPUTime gives the processor time of this process so far, without its children's.
func OwnCPUTime() time.Duration { return used(syscall.RUSAGE_SELF) }

func used(who int) time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(who, &usage) // it fails only for an unknown who
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
