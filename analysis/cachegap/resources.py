"""Where the notebooks, prose and bundled data are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries them inside the package; a checkout keeps them at its top.
ROOT = _PACKAGE / "_source" if (_PACKAGE / "_source").is_dir() else _PACKAGE.parents[1]
