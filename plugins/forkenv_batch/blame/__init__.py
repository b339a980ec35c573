"""`forkenv blame`: find the step that lost a run, by playing continuations from its steps.

`posterior` guesses where the fall is, `sign_test` tests a guess on fresh episodes, `search` decides
what to play next, and `report` writes the result down.
"""
