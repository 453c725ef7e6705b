"""When does prompt caching pay off?

`load` reads the data, and each module answers one question about it.
"""

from cachegap.errors import InputError
from cachegap.sources import load

__version__ = "0.3.0"
__all__ = ["InputError", "__version__", "load"]
