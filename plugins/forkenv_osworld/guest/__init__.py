"""Programs that are sent to the guest as text, and run there by its Python (3.10 or later).

Each has a `main`, whose arguments and result travel as JSON. No typed text is part of the code.
"""
