"""PyTensor keeps global settings while it builds and compiles, so threads take turns at that."""

import threading

PYTENSOR_LOCK = threading.RLock()
