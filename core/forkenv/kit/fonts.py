"""Which scripts this computer has no font for. Programs draw those as rows of equal boxes."""

from __future__ import annotations

import shutil
import subprocess

# A character that any font for the script has, and the Debian package that brings one.
_SAMPLES = {
    "Chinese and Japanese": ("\N{CJK UNIFIED IDEOGRAPH-51FA}", "fonts-noto-cjk"),
    "Korean": ("\N{HANGUL SYLLABLE HAN}", "fonts-noto-cjk"),
    "emoji": ("\N{ROCKET}", "fonts-noto-color-emoji"),
}


def font_warning() -> str | None:
    if not shutil.which("fc-list"):
        return None  # macOS and Windows have no fontconfig, and come with all these fonts.
    missing = {name: package for name, (sample, package) in _SAMPLES.items() if not _has(sample)}
    if not missing:
        return None
    packages = " ".join(dict.fromkeys(missing.values()))
    return (
        f"warning: no font for {', '.join(missing)}, so screenshots show such text as boxes."
        f" Run `apt install {packages}`."
    )


def _has(character: str) -> bool:
    command = ["fc-list", f":charset={ord(character):x}", "family"]
    return bool(subprocess.run(command, capture_output=True, check=False).stdout.strip())
