#!/bin/sh
cd "$(mktemp -d)" && mkdir there && touch plain 'two words'
BACKUPS=missing sh /home/ada/backup.sh plain
BACKUPS=there sh /home/ada/backup.sh 'two words'
folder=0 space=0
[ -f missing/plain ] && folder=1
[ -f 'there/two words' ] && space=1
echo "{\"reward\": $((5 * (folder + space)))e-1, \"folder\": $folder, \"space\": $space}" > /logs/verifier/reward.json
