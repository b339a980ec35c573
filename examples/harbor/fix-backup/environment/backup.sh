#!/bin/sh
cp $1 $BACKUPS/
