"""Commands and files in the guest, through `qemu-guest-agent`."""
