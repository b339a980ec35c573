"""`forkenv blame`: find the step that lost a run, by playing continuations from its steps.

`belief` guesses where the fall is, `trial` tests a guess on fresh episodes, `search` decides what
to play next, and `report` writes the result down.
"""
