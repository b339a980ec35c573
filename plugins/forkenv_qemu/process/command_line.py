"""QEMU's arguments: the same hardware for a boot and for a restore."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from forkenv_qemu.images.image import Image
from forkenv_qemu.options import Options

SCREEN = "screen"
RAM_BLOCK = "pc.ram"
# With programs at fixed addresses, TCG need not translate them again each time that they start.
# The guest's init looks for its network card under the name eth0.
_BUILT_APPEND = "console=ttyS0 quiet norandmaps net.ifnames=0"


def hardware(options: Options, accelerator: str, machine_type: str, ram: Path | None) -> list[str]:
    """`ram` is a file for the guest's memory to start as."""
    memory: dict[str, Any] = {
        "qom-type": "memory-backend-ram",
        "id": RAM_BLOCK,
        "size": options.memory_mb << 20,
    }
    if ram:  # A private mapping: VMs share the file's pages until they write to them.
        memory |= {"qom-type": "memory-backend-file", "mem-path": str(ram), "share": False}
    width, height = options.resolution
    screen = f"id={SCREEN},xres={width},yres={height}"
    # The tablets are tied to the screen, which leaves the PS/2 mouse reachable too.
    if options.devices == "virtio":
        devices = [
            f"virtio-vga,{screen}",
            "virtio-keyboard-pci,id=keyboard",
            f"virtio-tablet-pci,id=tablet,display={SCREEN}",
            "virtio-blk-pci,drive=disk",
        ]
    else:
        devices = [
            f"VGA,{screen},vgamem_mb=64",
            "piix3-usb-uhci",
            f"usb-tablet,display={SCREEN}",
            "ide-hd,drive=disk",
        ]
    arguments = [
        *("-nodefaults", "-no-user-config"),
        *("-machine", f"{machine_type},memory-backend={RAM_BLOCK},vmport=off,suppress-vmdesc=on"),
        *("-accel", accelerator, "-cpu", "host" if accelerator == "kvm" else "qemu64"),
        *("-smp", str(options.cpus), "-m", str(options.memory_mb), "-object", json.dumps(memory)),
        *("-rtc", "clock=vm"),
        # Otherwise a VM that was paused to be saved would come back paused.
        *("-global", "migration.store-global-state=off"),
        *("-chardev", "ringbuf,id=console,size=65536", "-serial", "chardev:console"),
        *("-device", "pvpanic", "-action", "panic=pause,shutdown=pause"),
    ]
    if backend := options.network_backend():
        arguments += ["-netdev", backend]
        card = "virtio-net-pci" if options.devices == "virtio" else "e1000"
        devices.append(f"{card},netdev=net,romfile=")
    return arguments + [word for device in devices for word in ("-device", device)]


def generation(identifier: str | None) -> list[str]:
    return ["-device", f"vmgenid,guid={identifier}"] if identifier else []


def boot(options: Options, image: Image) -> list[str]:
    """Needed on a restore too, since the guest may reboot."""
    append = options.append if options.image else f"{_BUILT_APPEND} {options.append or ''}"
    given = {"-kernel": image.kernel, "-initrd": image.initrd, "-append": append}
    return [word for flag, value in given.items() if value for word in (flag, str(value))]


def disk(image: Image, frozen: Sequence[Path], top: Path) -> list[str]:
    """The whole chain is spelled out here, so that no layer holds another's path."""
    layers = [(image.layout().format, image.disk), *(("qcow2", layer) for layer in [*frozen, top])]
    arguments = []
    for index, (driver, path) in enumerate(layers):
        is_top = index == len(layers) - 1
        node = {
            "driver": driver,
            "node-name": "disk" if is_top else f"below{index}",
            "read-only": not is_top,
            "file": {"driver": "file", "filename": str(path)},
            # An overlay does not outlive the host, so syncing it would buy nothing.
            "cache": {"no-flush": True},
        }
        if index:
            node["backing"] = f"below{index - 1}"
        arguments += ["-blockdev", json.dumps(node)]
    return arguments


def agent_port(descriptor: int) -> list[str]:
    return [
        *("-chardev", f"socket,id=agent,fd={descriptor}", "-device", "virtio-serial-pci"),
        *("-device", "virtserialport,id=agent-port,chardev=agent,name=org.qemu.guest_agent.0"),
    ]
