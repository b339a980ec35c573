"""Going back to a step, and proving that it is the same.

point.py         what it takes to return to a step
checkpointer.py  keeps that as an episode goes on
checkpoint.py    the handle that users hold, save and load
resume.py        makes a point of a stored run's step
replay.py        brings a world to a point, and proves it
fork.py          does that for several environments side by side
"""
