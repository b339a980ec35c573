#!/bin/busybox sh
# The initial RAM disk's only job: find the disk, on either kind of controller, and start from it.
busybox mkdir -p /dev /disk
busybox mount -t devtmpfs dev /dev
busybox modprobe -a virtio_pci virtio_blk crc32c_generic ext4
disk=/dev/vda
if [ ! -b $disk ]; then
    disk=/dev/sda
    busybox modprobe -a ata_piix sd_mod
    until [ -b $disk ]; do busybox sleep 0.1; done
fi
busybox mount -t ext4 -o noatime $disk /disk
busybox mount --move /dev /disk/dev
exec busybox switch_root /disk /sbin/forkenv-init
