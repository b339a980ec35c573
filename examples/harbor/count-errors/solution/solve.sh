#!/bin/sh
grep -c ' 5[0-9][0-9]$' access.log > errors.txt
