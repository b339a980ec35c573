"""Runs inside the stand-in guest: a desktop, and a service that answers as OSWorld's does.

It has the real service's routes and quirks, and runs what it is sent with the real pyautogui. Its
accessibility tree only lists the windows. To make a route fail, a test writes the route's name
into /tmp/fail (an HTML 500), /tmp/hang (no answer) or /tmp/garble (a 200 that is not the answer).
"""

import io
import os
import shlex
import subprocess
import sys
import threading
import time
from pathlib import Path
from xml.etree import ElementTree

import flask
from flask import request
from PIL import ImageGrab
from werkzeug.serving import make_server
from Xlib.display import Display

app = flask.Flask("guest")
leaked = []


@app.before_request
def misbehave():
    def told(name):
        return (note := Path("/tmp", name)).exists() and request.path in note.read_text().split()

    with open("/tmp/requests", "a") as log:
        print(request.path, file=log)
    if told("hang"):
        threading.Event().wait()
    if told("fail"):
        raise RuntimeError("told to fail")
    return "<h1>Welcome</h1>" if told("garble") else None


def words():
    command, shell = request.json["command"], request.json.get("shell", False)
    if isinstance(command, list):
        return [os.path.expanduser(word) if word[:2] == "~/" else word for word in command], shell
    return command if shell else shlex.split(command), shell


@app.post("/execute")
@app.post("/setup/execute")
def execute():
    command, shell = words()
    try:
        ran = subprocess.run(command, shell=shell, capture_output=True, text=True, timeout=120)
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        return {"status": "error", "message": str(error)}, 500
    return {
        "status": "success",
        "output": ran.stdout,
        "error": ran.stderr,
        "returncode": ran.returncode,
    }


@app.post("/setup/launch")
def launch():
    command, shell = words()
    subprocess.Popen(command, shell=shell)
    return "launched"


@app.post("/setup/change_wallpaper")
def change_wallpaper():
    Path.home().joinpath(".wallpaper").write_text(request.json["path"])
    return "changed"


@app.get("/screenshot")
def screenshot():
    leaked.append(Display())
    png = io.BytesIO()
    ImageGrab.grab().save(png, "PNG", compress_level=1)
    return png.getvalue(), {"Content-Type": "image/png"}


@app.post("/screen_size")
def screen_size():
    return dict(zip(("width", "height"), ImageGrab.grab().size, strict=True))


@app.get("/accessibility")
def accessibility():
    root = ElementTree.Element("desktop-frame")
    for line in subprocess.check_output(["wmctrl", "-l"], text=True).splitlines():
        ElementTree.SubElement(root, "frame", name=line.split(None, 3)[-1])
    return {"AT": ElementTree.tostring(root, "unicode")}


@app.get("/terminal")
def terminal():
    return {"output": None, "status": "success"}


def named_path():
    return Path(os.path.expandvars(os.path.expanduser(request.form["file_path"])))


@app.post("/file")
def file():
    path = named_path()
    return flask.send_file(path) if path.exists() else ({"error": "File not found"}, 404)


@app.post("/setup/upload")
def upload():
    named_path().parent.mkdir(parents=True, exist_ok=True)
    request.files["file_data"].save(named_path())
    return "uploaded"


def start_desktop(size):
    ready, tell = os.pipe()
    command = ["Xvfb", "-displayfd", str(tell), "-screen", "0", f"{size}x24", "-noreset", "-r"]
    subprocess.Popen([*command, "-nolisten", "tcp"], pass_fds=[tell])
    os.close(tell)
    with open(ready) as pipe:
        os.environ["DISPLAY"] = f":{int(pipe.readline())}"
    subprocess.Popen(["jwm"])
    while subprocess.run(["wmctrl", "-m"], capture_output=True).returncode:
        time.sleep(0.02)


if __name__ == "__main__":
    start_desktop(sys.argv[2])
    server = make_server("127.0.0.1", 0, app, threaded=True, fd=int(sys.argv[1]))
    print("ready", flush=True)
    server.serve_forever()
