# Makes a tree of root.tar, of the OCI layout in oci/ or of buildah's container "root", runs
# build/main in it, and packs it as the file $1. The other arguments are the command of buildah.
# It runs as root in mount and process namespaces of its own, so nothing that it starts outlasts it.
set -eu
umask 022
trap 'umount -R -l tree tree/.services/* 2>/dev/null || true; rm -rf tree build services' EXIT
image=$1
shift

if [ -e root.tar ]; then
    mkdir tree
    tar -xpf root.tar -C tree --numeric-owner --exclude='./dev/*'
    rm root.tar
elif [ -e oci ]; then
    umoci raw unpack --image oci:base tree
else
    files=$("$@" mount root)
    mkdir tree
    mount --bind "$files" tree
fi
chmod 755 tree

# An image's links lead within the image only after the chroot, so none is followed before it.
for folder in dev proc etc tmp; do
    [ ! -L "tree/$folder" ] || rm "tree/$folder"
    mkdir -p "tree/$folder"
done
chmod 1777 tree/tmp

if [ -e build/main ]; then
    mv build tree/.build
    rm -f tree/etc/resolv.conf tree/etc/hosts
    cp -L /etc/resolv.conf /etc/hosts tree/etc/
    unshare --mount --pid --fork sh -ec '
        mount --rbind /dev tree/dev
        mount -t proc proc tree/proc
        exec env -i "$(command -v chroot)" tree /bin/sh -e /.build/main'
    rm -rf tree/.build tree/etc/resolv.conf tree/etc/hosts
fi

# A sandbox's /tmp is a file system of its own, which `boot.py` fills from this.
rm -rf tree/.tmp.tar
if [ -n "$(ls -A tree/tmp)" ]; then
    tar -cf tree/.tmp.tar --numeric-owner -C tree/tmp .
    find tree/tmp -mindepth 1 -delete
fi

# The other services of a compose file, and the files that they mount.
if [ -e services ]; then
    chown -hR 0:0 services
    chmod 755 services services/.volumes
    rm -rf tree/.services
    mv services tree/.services
    for folder in tree/.services/*; do
        [ -e "$folder" ] || continue
        files=$("$@" mount "service-${folder##*/}")
        mount --bind "$files" "$folder"
        chmod 755 "$folder"
    done
fi

# gVisor reads only images that are not compressed, and maps only files that start on a block.
mkfs.erofs --quiet -E noinline_data "$image" tree
