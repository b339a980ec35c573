#!/bin/bash
cd ~/Party || exit
xterm -fa 'DejaVu Sans Mono' -fs 12 -geometry 96x30+28+28 -bg '#1c2330' -fg '#e8ecf4' \
    -e bash -c 'touch /tmp/terminal-is-open; PS1="\w \$ " exec bash --norc' &
until [ -e /tmp/terminal-is-open ]; do
    kill -0 $! || exit
    sleep 0.05
done
