/* gnome-terminal asks for a terminal in packet mode, which gVisor 20240729 lacks.
   In that mode, each read starts with a byte that says that data follows. */
#define _GNU_SOURCE
#include <stdarg.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_emulated;

__attribute__((constructor)) static void keep_from_children(void) { unsetenv("LD_PRELOAD"); }

int ioctl(int fd, unsigned long request, ...) {
    va_list more;
    va_start(more, request);
    int result = syscall(SYS_ioctl, fd, request, va_arg(more, void *));
    va_end(more);
    if (result == 0 || request != TIOCPKT) return result;
    is_emulated = 1;
    return 0;
}

ssize_t read(int fd, void *buffer, size_t size) {
    unsigned terminal;
    if (!is_emulated || size < 2 || syscall(SYS_ioctl, fd, TIOCGPTN, &terminal))
        return syscall(SYS_read, fd, buffer, size);
    ssize_t count = syscall(SYS_read, fd, (char *)buffer + 1, size - 1);
    *(char *)buffer = TIOCPKT_DATA;
    return count > 0 ? count + 1 : count;
}
