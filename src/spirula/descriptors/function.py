"""Wrap a user's own function, from an image to a vector, as a descriptor."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from spirula.aliases import Array
from spirula.descriptors.base import Descriptor
from spirula.descriptors.probe import probe_vector
from spirula.errors import ImageError, OptionError


@dataclass(frozen=True)
class Function(Descriptor):
    """Calls ``function(image)``, or ``function(image, mask=mask)`` where there is a mask."""

    name = "function"
    pixel_form = "exact"
    takes_bands = True
    function: Callable[..., ArrayLike] = field(repr=False)

    @property
    def spec(self) -> str:
        return f"{self.name}:{getattr(self.function, '__name__', type(self.function).__name__)}"

    @cached_property
    def size(self) -> int:
        return len(probe_vector(self))

    def compute(self, image: Array, mask: Array | None) -> Array:
        if mask is not None and not self.takes_mask:
            raise OptionError(f"{self.spec} takes no mask: give it a parameter named mask, or leave the masks out")
        result = self.function(image) if mask is None else self.function(image, mask=mask)
        vector = np.array(result, np.float32, ndmin=1)
        if vector.ndim != 1 or not vector.size:
            raise OptionError(f"{self.spec} returned the shape {vector.shape}: it must return a flat vector")
        if not np.isfinite(vector).all():
            raise ImageError(f"{self.spec} returned NaN or infinity: it must return finite numbers")
        return vector[np.newaxis]

    @property
    def takes_mask(self) -> bool:
        parameters = inspect.signature(self.function).parameters.values()
        return any(each.name == "mask" or each.kind is each.VAR_KEYWORD for each in parameters)
