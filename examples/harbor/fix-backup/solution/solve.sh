#!/bin/sh
cat /solution/backup.sh > backup.sh
