/* gVisor 20240729 refuses the largest descriptor number, with which GLib starts every program. */
#include <limits.h>
#include <sys/syscall.h>

long syscall(long number, ...);

int close_range(unsigned first, unsigned last, int flags) {
    return syscall(SYS_close_range, first, last > INT_MAX ? INT_MAX : last, flags);
}
