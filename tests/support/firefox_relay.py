"""Starts Firefox, and passes WebDriver BiDi messages between it and standard input and output.

Firefox calls home by itself, so this runs with it in a network namespace that has only loopback.
"""

import re
import subprocess
import sys
import threading

from websockets.sync.client import connect


def main(profile):
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    words = ["firefox-esr", "--headless", "--profile", profile, "--remote-debugging-port", "0"]
    firefox = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    address = next(found[0] for line in firefox.stderr if (found := re.search(r"ws://\S+", line)))
    threading.Thread(target=firefox.stderr.read, daemon=True).start()
    with connect(f"{address}/session", max_size=None, proxy=None, ping_interval=None) as socket:

        def pass_on_commands():
            for line in sys.stdin:
                socket.send(line)

        threading.Thread(target=pass_on_commands, daemon=True).start()
        for message in socket:
            print(message, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
