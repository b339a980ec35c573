#!/bin/sh
cd /srv
if [ -e done/1 ] && [ -e done/2 ] && grep -q finished worker.log; then echo 1; else echo 0; fi > /logs/verifier/reward.txt
