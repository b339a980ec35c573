"""Larkspur, an invented maker of weather stations: its people, issues, wiki, mail and supplier.

The image loads this data into the applications, and the tasks draw their targets from it. It is the
same on every computer, and needs only the standard library.
"""
