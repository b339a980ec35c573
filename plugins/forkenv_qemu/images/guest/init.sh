#!/bin/sh
# Process 1 of the desktop image. It runs no timers or services, so an idle guest is really idle.
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin
export HOME=/root USER=root SHELL=/bin/bash LANG=C.UTF-8 DISPLAY=:0
cd
mkdir -p /dev/pts /dev/shm
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devpts pts /dev/pts
mount -t tmpfs shm /dev/shm
mount -t tmpfs run /run
rm -f /tmp/.X0-lock
hostname -F /etc/hostname

/lib/systemd/systemd-udevd --daemon
udevadm trigger --action=add
udevadm settle

ip link set lo up
if [ -e /sys/class/net/eth0 ]; then  # QEMU's user network always has these addresses.
    ip link set eth0 up
    ip address add 10.0.2.15/24 dev eth0
    ip route add default via 10.0.2.2
fi

while :; do qemu-ga --statedir /run; sleep 1; done &

# -displayfd reports when the server is ready. -r: a held key does not repeat, so that what is
# typed does not depend on the host's speed. -s 0: the screen never blanks.
Xorg :0 -displayfd 3 -r -s 0 -dpms -noreset -nolisten tcp 3>&1 >/dev/null 2>&1 | {
    read -r _
    # A line for this boot, and one each time that the layouts are set. The driver types by it.
    { cat /proc/sys/kernel/random/boot_id; exec xprop -root -spy _XKB_RULES_NAMES; } \
        >/run/keyboard-layouts &
    jwm
} &

# busybox's init takes over, to reap orphans and to serve `reboot` and `poweroff`.
: >/etc/inittab
exec busybox init
