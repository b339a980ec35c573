#!/bin/bash
set -e
mkdir -p /home/ga/Documents
chown ga:ga /home/ga/Documents
