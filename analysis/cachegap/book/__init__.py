"""The book's machinery.

`page` is what notebooks call, and `build` turns the notebooks into a site.
"""

from cachegap.errors import InputError

MATHJAX = "tex-svg-full.js"


class BuildError(InputError):
    """A notebook, figure or page that could not be built.

    The message says where it failed and why.
    """
