"""Numba reads this setting when it is imported, so it is made before any test module is."""

import os
import shutil
from importlib.util import find_spec

if not (shutil.which("nvidia-smi") and find_spec("numba_cuda")):
    os.environ.setdefault("NUMBA_ENABLE_CUDASIM", "1")
