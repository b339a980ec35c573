import sys

from forkenv.cli import forkenv

sys.exit(forkenv())
