#!/bin/sh
echo "waiting while /srv/paused exists" > worker.log
(
    while [ -e paused ]; do sleep 0.2; done
    mv queue/* done/ && echo finished >> worker.log
) &
exec "$@"
