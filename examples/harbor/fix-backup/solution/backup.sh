#!/bin/sh
mkdir -p "$BACKUPS" && cp -- "$1" "$BACKUPS/"
