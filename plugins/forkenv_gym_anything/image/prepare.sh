# Makes Debian or Ubuntu look like Gym Anything's base. It runs as root, while the image is built.

# The display is :1 and open to every user, and no caret blinks.
printf '#!/bin/sh\nexec /usr/bin/Xvfb :1 -ac "$@"\n' > /usr/local/bin/Xvfb
mkdir -p /workspace /etc/gtk-3.0 /var/lib/forkenv
printf '[Settings]\ngtk-cursor-blink = false\n' > /etc/gtk-3.0/settings.ini
(cd /etc/skel && mkdir -p .cache .config .local/share Desktop Documents Downloads Music Pictures Videos)
localedef -i en_US -f UTF-8 en_US.UTF-8

printf '[global]\nbreak-system-packages = true\nroot-user-action = ignore\n' > /etc/pip.conf
pip3 install --no-cache-dir pyautogui
apt-get update

# A build has this computer's network, so no service may listen yet. The sandbox starts them.
printf '#!/bin/sh\nexit 101\n' > /usr/sbin/policy-rc.d
cat > /usr/local/bin/systemctl <<'END'
#!/bin/sh
verb= units= asked=/var/lib/forkenv/started
for word; do
    case $word in
    -*) ;;
    *) if [ "$verb" ]; then units="$units ${word%.service}"; else verb=$word; fi ;;
    esac
done
case "$verb $*" in enable*--now*) verb=start ;; disable*--now*) verb=stop ;; esac
for unit in $units; do
    case $verb in
    start | restart) touch "$asked/$unit" ;;
    stop) rm -f "$asked/$unit" ;;
    is-active | status) [ -e "$asked/$unit" ] || exit 3 ;;
    esac
done
case " $* " in *" enable "* | *" disable "* | *" mask "* | *" unmask "* | *" is-enabled "*)
    for word; do shift; [ "$word" = --now ] || set -- "$@" "$word"; done
    exec /usr/local/lib/systemctl "$@"
esac
END
printf '#!/bin/sh\nexec systemctl "$2" "$1"\n' > /usr/local/sbin/service
chmod 755 /usr/local/bin/Xvfb /usr/sbin/policy-rc.d /usr/local/bin/systemctl /usr/local/sbin/service
mkdir /var/lib/forkenv/started

# This systemctl needs no systemd. It is only unpacked, since installing systemd would remove it.
scratch=$(mktemp -d)
(cd "$scratch" && apt-get download systemctl && dpkg-deb --extract systemctl_*.deb unpacked)
find "$scratch/unpacked" -type f -path '*/bin/systemctl' -exec cp {} /usr/local/lib/systemctl \;
test -x /usr/local/lib/systemctl

if grep -qx ID=ubuntu /etc/os-release; then
    # Ubuntu has its browsers only as snaps.
    wget -P "$scratch" https://dl.google.com/linux/direct/google-chrome-stable_current_amd64.deb
    apt-get install -y --no-install-recommends "$scratch"/google-chrome*.deb
    browser=/opt/google/chrome/google-chrome
else
    apt-get install -y --no-install-recommends chromium
    browser=/usr/bin/chromium
fi

# Scripts install and call a browser by these names. gVisor is its sandbox, and the second flag
# hides the warning about the first. The sandbox puts firefox.sh in place of the last line's stub.
mkdir -p "$scratch/names/DEBIAN"
printf '%s\n' 'Package: browser-names' 'Version: 1' 'Architecture: all' 'Maintainer: forkenv' \
    'Provides: firefox, firefox-esr, chromium-browser, google-chrome-stable' \
    'Description: other names for the browser' > "$scratch/names/DEBIAN/control"
dpkg-deb --build "$scratch/names"
dpkg --install "$scratch/names.deb"
printf 'Package: firefox firefox-esr chromium-browser\nPin: version *\nPin-Priority: -1\n' \
    > /etc/apt/preferences.d/browser-names
for name in chromium chromium-browser google-chrome google-chrome-stable; do
    printf '#!/bin/sh\nexec %s --no-sandbox --test-type "$@"\n' $browser > /usr/local/bin/$name
    chmod 755 /usr/local/bin/$name
    [ -e /usr/bin/$name ] || ln -s /usr/local/bin/$name /usr/bin/$name
done
printf '#!/bin/sh\nexec google-chrome --version\n' | install /dev/stdin /usr/bin/firefox

rm -r "$scratch"
ls /etc/systemd/system/multi-user.target.wants > /var/lib/forkenv/enabled-in-base || true
