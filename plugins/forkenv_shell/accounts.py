"""Starting a program as another of a sandbox's users."""

from __future__ import annotations

import grp
import os
import pwd
from typing import Any

import attrs

from forkenv.kit import image_user

THE_IMAGES = "image"
"""As a user's name, it means the image's `USER`."""


@attrs.frozen
class Account:
    variables: dict[str, str] = attrs.field(factory=dict)
    arguments: dict[str, Any] = attrs.field(factory=dict)
    """For `subprocess.Popen`."""


def find_account(user: str | None) -> Account:
    """`user` is a name or a number, perhaps with a group after a colon. None is ourselves."""
    if user is None:
        return Account()
    name, _, group = ((image_user() or "root") if user == THE_IMAGES else user).partition(":")
    name = "0" if name == "root" else name  # An image need not list it.
    try:
        found = pwd.getpwuid(int(name)) if name.isdigit() else pwd.getpwnam(name)
    except KeyError:
        if not name.isdigit():
            raise LookupError(f'there is no user "{name}"') from None
        found = pwd.struct_passwd((name, "x", int(name), 0, "", "/", ""))
    if found.pw_uid == os.geteuid() and not group:
        return Account()
    if os.geteuid() != 0:
        raise LookupError(f'only root can become "{name}"; set user = "root" for the machine')
    gid = found.pw_gid
    if group:
        gid = int(group) if group.isdigit() else grp.getgrnam(group).gr_gid
    others = [] if group else os.getgrouplist(found.pw_name, gid)
    return Account(
        {"HOME": found.pw_dir, "USER": found.pw_name},
        {"user": found.pw_uid, "group": gid, "extra_groups": others},
    )
