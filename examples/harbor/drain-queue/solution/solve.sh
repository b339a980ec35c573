#!/bin/sh
rm /srv/paused
until grep -q finished /srv/worker.log; do sleep 0.2; done
