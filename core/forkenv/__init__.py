"""One way to act in a browser, a desktop, a VM or a robot; and to resume any step, with proof."""

import lazy_loader

# The names are in __init__.pyi. Each is imported when first used, so a driver loads no engine.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
