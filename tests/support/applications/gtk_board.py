"""A GTK program that notes what a hand does to it: a drop, clicks, a polled key and a code."""

from pathlib import Path

import gi

gi.require_version("Gtk", "3.0")
from gi.repository import Gdk, GLib, Gtk  # noqa: E402

Path("seen").touch()


def note(what):
    with open("seen", "a") as seen:
        print(what, file=seen)


window = Gtk.Window(title="Board", default_width=600, default_height=200)
grid = Gtk.Grid(row_homogeneous=True, column_homogeneous=True)
window.add(grid)
card, tray, pad = Gtk.Button(label="Card"), Gtk.Button(label="Tray"), Gtk.EventBox()
for column, widget in enumerate((card, tray, pad)):
    grid.attach(widget, column, 0, 1, 1)

card.drag_source_set(Gdk.ModifierType.BUTTON1_MASK, None, Gdk.DragAction.MOVE)
card.drag_source_add_text_targets()
card.connect("drag-data-get", lambda _, __, data, *___: data.set_text("card", -1))
tray.drag_dest_set(Gtk.DestDefaults.ALL, None, Gdk.DragAction.MOVE)
tray.drag_dest_add_text_targets()
tray.connect("drag-data-received", lambda *given: note(f"dropped {given[4].get_text()}"))
pad.connect("button-press-event", lambda _, event: note(event.type.value_nick))

# Each box takes one digit, and passes the focus on in a timer.
boxes = [Gtk.Entry(max_length=1) for _ in range(3)]
for column, box in enumerate(boxes):
    grid.attach(box, column, 1, 1, 1)
    box.connect("changed", lambda box: note(f"digit {box.get_text()}"))
    box.connect("changed", lambda _, to=boxes[(column + 1) % 3]: GLib.timeout_add(5, to.grab_focus))

# As a game does, this only looks at which keys are down, 30 times a second.
down, was_down = set(), set()
window.connect("key-press-event", lambda _, event: down.add(event.keyval))
window.connect("key-release-event", lambda _, event: down.discard(event.keyval))


def poll():
    if Gdk.KEY_F5 in down - was_down:
        note("polled F5")
    was_down.clear()
    was_down.update(down)
    return True


GLib.timeout_add(33, poll)
window.show_all()
Gtk.main()
