"""A cache of what was used last, within a budget of bytes."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable


class Recent[Value]:
    """Threads may share it. The newest value stays, however large it is."""

    def __init__(self, capacity: int, size_of: Callable[[Value], int]) -> None:
        self._capacity, self._size_of, self._bytes = capacity, size_of, 0
        self._values: OrderedDict[Hashable, Value] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Value | None:
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
            return self._values.get(key)

    def put(self, key: Hashable, value: Value) -> None:
        with self._lock:
            if key not in self._values:
                self._values[key] = value
                self._bytes += self._size_of(value)
            while self._bytes > self._capacity and len(self._values) > 1:
                self._bytes -= self._size_of(self._values.popitem(last=False)[1])
