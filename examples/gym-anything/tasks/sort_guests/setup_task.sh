#!/bin/bash
printf '%s\n' Linus Ada Grace Ada > ~/Party/guests.txt
