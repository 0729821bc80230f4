package execute

/*
#include <signal.h>

static sigset_t ignored;

// It runs before Go's runtime, which puts its own handlers in the place of most.
__attribute__((constructor)) static void note_ignored(void) {
	struct sigaction action;
	for (int n = 1; n < NSIG; n++) {
		if (sigaction(n, 0, &action) == 0 && action.sa_handler == SIG_IGN) sigaddset(&ignored, n);
	}
}

static int was_ignored(int n) { return sigismember(&ignored, n) == 1; }
*/
import "C"

import (
	"os/signal"
	"syscall"
)

// restoreSignals lets the program inherit the signals that this process began by ignoring, as a service does SIGPIPE.
func restoreSignals() {
	signal.Reset()
	for n := C.int(1); n < C.NSIG; n++ {
		if C.was_ignored(n) != 0 {
			signal.Ignore(syscall.Signal(n))
		}
	}
}
