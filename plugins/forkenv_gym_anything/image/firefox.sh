#!/bin/sh
# Firefox needs the GS register, which gVisor keeps for itself. So its name opens Chromium.
for word; do
    shift
    case $word in
    --version | -v) exec google-chrome --version ;;
    --headless | -headless | -CreateProfile | --CreateProfile) exit 0 ;; # These make a profile.
    *://* | about:blank | --kiosk) set -- "$@" "$word" ;;
    -*) ;;
    *) [ ! -f "$word" ] || set -- "$@" "$word" ;;
    esac
done
# Hooks look for the window and for the process by name, so this shell stays.
setpriv --pdeathsig TERM google-chrome --no-first-run --start-maximized \
    --password-store=basic --hide-crash-restore-bubble --window-name='Mozilla Firefox' \
    --user-data-dir="$HOME/.config/chromium-as-firefox" "$@"
