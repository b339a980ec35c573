#!/bin/bash
set -e
su - ga -c "printf '%s\n' Ada Grace > ~/Documents/guests.txt"
su - ga -c "DISPLAY=:1 mousepad --disable-server ~/Documents/guests.txt > /tmp/mousepad.log 2>&1 &"
until DISPLAY=:1 wmctrl -l | grep -q guests.txt; do sleep 0.2; done
DISPLAY=:1 wmctrl -r guests.txt -b add,maximized_vert,maximized_horz
