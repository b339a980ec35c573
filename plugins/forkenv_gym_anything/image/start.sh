# What a boot and a login leave behind on Gym Anything's base. It runs as root, in the sandbox.

install systemctl.py /usr/local/bin/systemctl
# It dates the boot by a file in /proc, which in gVisor is always new, and so forgets its services.
sed -i 's/^    def get_boottime(self):$/&\n        return 1/' /usr/local/lib/systemctl
if [ -e containers.json ]; then
    ln -s "$(command -v compose-exec)" .
    install docker.py /usr/local/bin/docker
    printf '#!/bin/sh\nexec docker compose "$@"\n' > /usr/local/bin/docker-compose
fi
for name in /usr/bin/firefox /usr/bin/firefox-esr /snap/bin/firefox; do
    install -D firefox.sh "$name"
done

gcc -shared -fPIC -o close_range.so close_range.c
echo "$PWD/close_range.so" >> /etc/ld.so.preload

gcc -shared -fPIC -o packet_mode.so packet_mode.c
server=/usr/libexec/gnome-terminal-server
mv $server $server.real
printf '#!/bin/sh\nLD_PRELOAD=%s exec "$0.real" "$@"\n' "$PWD/packet_mode.so" > $server
chmod 755 $server

# su and sudo drop the variables that they are started with, and read these.
printenv | grep -iE '^(https?_proxy|no_proxy|node_use_env_proxy)=' >> /etc/environment || true

# In gVisor, Chromium's crash handler hangs when it starts a second one, and the browser with it.
for handler in /usr/lib/*/chrome_crashpad_handler /usr/share/*/chrome_crashpad_handler \
    /opt/*/chrome_crashpad_handler /opt/*/*/*_crashpad_handler; do
    [ -f "$handler" ] || continue
    mv "$handler" "$handler.real"
    cat > "$handler" <<'END'
#!/bin/sh
for word; do shift; [ "$word" = --monitor-self ] || set -- "$@" "$word"; done
exec "$0.real" "$@"
END
    chmod 755 "$handler"
done

# GNOME's shortcut, which agents know.
key='<keybind key="C-A-t"><action name="Execute"><command>gnome-terminal</command></action></keybind>'
sed -i "s|^<keyboard>|&$key|" /etc/xdg/openbox/rc.xml

install -d -o ga -m 700 /run/user/1000 /run/user/1000/gdm
install -o ga -m 600 /dev/null /run/user/1000/gdm/Xauthority
cat > /etc/profile.d/session.sh <<'END'
if [ "$(id -u)" = 1000 ]; then
    export XDG_RUNTIME_DIR=/run/user/1000 DBUS_SESSION_BUS_ADDRESS=unix:path=/run/user/1000/bus
    export DISPLAY="${DISPLAY:-:1}" LANG="${LANG:-C.UTF-8}"
fi
END
su - ga -c '
    set -e
    # File dialogs start in these, and hooks that export a result type only a name.
    for folder in DESKTOP:Desktop DOCUMENTS:Documents DOWNLOAD:Downloads MUSIC:Music \
        PICTURES:Pictures VIDEOS:Videos; do
        echo "XDG_${folder%:*}_DIR=\"$HOME/${folder#*:}\""
    done > .config/user-dirs.dirs
    dbus-daemon --session --fork --address="$DBUS_SESSION_BUS_ADDRESS"
    setsid --fork pulseaudio --exit-idle-time=-1
    setsid --fork openbox
' > /var/log/session.log 2>&1 || { cat /var/log/session.log >&2; exit 1; }
until wmctrl -m > /dev/null 2>&1; do sleep 0.1; done

systemctl default
