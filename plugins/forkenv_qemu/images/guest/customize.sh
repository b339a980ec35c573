# Turns the Debian tree in $1 into the desktop. mmdebstrap runs this outside the tree, as its root.
set -eu
root=$1
cd "$root/tmp"

# The kernel is unpacked and not installed, which would take minutes for drivers that no VM uses.
export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG"
kernel=$(apt-cache depends linux-image-amd64 | sed -n 's/^ *Depends: //p' | head -n 1)
version=${kernel#linux-image-}
apt-get -o APT::Sandbox::User=root download "$kernel"
mkdir kernel
dpkg-deb --fsys-tarfile "$kernel"_*.deb | tar -x -C kernel --exclude=sound --exclude=media \
    --exclude=wireless --exclude=amd --exclude=i915 --exclude=nouveau --exclude=radeon \
    --exclude=infiniband --exclude=staging
chroot "$root" depmod -b /tmp/kernel "$version"

# Copies the named modules, with those that they need, into the tree at $1.
copy_modules() {
    target=$1/lib/modules/$version
    shift
    mkdir -p "$root$target"
    chroot "$root" modprobe -d /tmp/kernel -S "$version" --show-depends -a "$@" |
        sed -n "s|^insmod .*/$version/\([^ ]*\).*|\1|p" | sort -u |
        (cd "kernel/lib/modules/$version" &&
            xargs cp --parents -t "$root$target" modules.order modules.builtin*)
    chroot "$root" depmod -b "${target%/lib/*}/" "$version"
}
copy_modules "" virtio_pci virtio_gpu virtio_input virtio_console virtio_net evdev psmouse \
    bochs e1000 uhci_hcd usbhid hid_generic pvpanic_mmio loop fuse overlay tun
copy_modules /tmp/initrd virtio_pci virtio_blk ata_piix sd_mod ext4 crc32c_generic

install -D "$root/bin/busybox" initrd/bin/busybox
install guest/initrd-init.sh initrd/init
(cd initrd && find . | "$root/bin/busybox" cpio -o -H newc | gzip -1) >"$root/boot/initrd"
cp "kernel/boot/vmlinuz-$version" "$root/boot/kernel"

install guest/init.sh "$root/sbin/forkenv-init"
install -D -m 644 guest/xorg.conf "$root/etc/X11/xorg.conf"
install -m 644 guest/jwmrc.xml "$root/root/.jwmrc"
install -m 644 guest/Xdefaults "$root/root/.Xdefaults"
echo "PROMPT_COMMAND=': >/run/desktop-ready'" >>"$root/root/.bashrc"
# GTK's caret blinks for ten seconds and then stays on, so a frame could never be seen again.
for toolkit in gtk-3.0 gtk-4.0; do
    mkdir -p "$root/etc/xdg/$toolkit"
    printf '[Settings]\ngtk-cursor-blink = false\n' >"$root/etc/xdg/$toolkit/settings.ini"
done
# A text console would add a screen's worth of memory to every checkpoint.
mkdir -p "$root/etc/modprobe.d"
echo "options drm_kms_helper fbdev_emulation=0" >"$root/etc/modprobe.d/no-console.conf"
# mmdebstrap copied these two from the host.
echo forkenv >"$root/etc/hostname"
echo "nameserver 10.0.2.3" >"$root/etc/resolv.conf"
echo "127.0.0.1 localhost forkenv" >"$root/etc/hosts"
for tool in ip less mount poweroff reboot umount vi wget; do
    chroot "$root" sh -c "command -v $tool >/dev/null || ln -s /bin/busybox /usr/local/bin/$tool"
done
# Not all of /tmp: without its configuration there, mmdebstrap's apt would clean up the host.
rm -rf guest initrd kernel "$kernel"_*.deb
