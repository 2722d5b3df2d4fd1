"""What every model that makes maps shares: the images, pages, masks and boxes that it takes, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from spirula.aliases import Bands, Box, ImageSource, Label, Progress
from spirula.annotations.legend import Legend
from spirula.descriptors.preparation import no_data
from spirula.errors import OptionError
from spirula.images.raster import Raster
from spirula.images.sources import Images, Pages, all_pages, is_cube, is_single, list_images, naming, one_each
from spirula.maps.extent import find_extent, is_shapes
from spirula.maps.pieces import Piece
from spirula.maps.store import PieceStore
from spirula.maps.texture_map import TextureMap
from spirula.threads import limiting_libraries


class MapRequest(NamedTuple):
    """The options of `Mapper.map` that concern the model."""

    window: int | None = None
    bands: Bands = None
    white: float | None = None
    probabilities: bool = False
    jobs: int | None = None
    client: Any = None
    progress: Progress | None = None


class Mapper(ABC):
    """A model that labels pixels. A subclass opens an image, and makes the pieces of its map."""

    classes: list[Label]
    legend: Legend

    @abstractmethod
    def _open(self, image: ImageSource, bands: Bands, white: float | None) -> Raster:
        """One page, with the bands that the model needs."""

    @abstractmethod
    def _pieces(self, raster: Raster, boxes: list[Box], request: MapRequest) -> Iterator[Piece]:
        """A piece for each box, in order. There is at least one box, and each lies within a square of the grid."""

    def map(
        self,
        image: Images,
        window: int | None = None,
        *,
        mask: Any = None,
        box: Box | None = None,
        probabilities: bool = False,
        page: int | None = None,
        bands: Bands = None,
        white: float | None = None,
        jobs: int | None = None,
        client: Any = None,
        progress: Progress | None = None,
    ) -> Any:
        """Label every pixel.

        One image gives a `TextureMap`. A stack gives a list with one for each page, unless `page` chooses one; so
        does a list of images.

        `window` is the side of the squares in which textures are recognised: by default the model finds its own.
        Only what lies within `mask` and `box` is mapped; without either, a slide's empty glass is skipped. The mask
        is an image or GeoJSON, or a list with one for each image, and the box is (left, top, right, bottom). With
        `probabilities`, the map keeps each class's probability at each pixel. `bands` and `white` are as for
        `open_image`. The work runs on `jobs` threads, or on the Dask cluster `client`, and reports to `progress`.
        """
        request = MapRequest(window, bands, white, probabilities, jobs, client, progress)
        found = list(self._maps(image, page, mask, box, request))
        return found[0] if len(found) == 1 and (is_single(image) or (page is not None and is_cube(image))) else found

    def map_each(
        self,
        images: Images,
        window: int | None = None,
        *,
        mask: Any = None,
        box: Box | None = None,
        probabilities: bool = False,
        page: int | None = None,
        bands: Bands = None,
        white: float | None = None,
        jobs: int | None = None,
        client: Any = None,
        progress: Progress | None = None,
    ) -> Iterator[TextureMap]:
        """`map` as a stream, which holds one map at a time."""
        request = MapRequest(window, bands, white, probabilities, jobs, client, progress)
        return self._maps(images, page, mask, box, request)

    def _maps(
        self, images: Images, page: int | None, mask: Any, box: Box | None, request: MapRequest
    ) -> Iterator[TextureMap]:
        if is_cube(images):
            if page is not None and page not in range(len(images)):
                raise OptionError(f"the stack has no page {page!r}; its pages count from 0 to {len(images) - 1}")
            masks = _mask_of_each(mask, images, one_each(list(images)))
            for number in range(len(images)) if page is None else [page]:
                yield self._map_page(images[number], number, masks[number], box, request)
            return
        listed = list_images(images)
        pages = all_pages(listed) if page is None else one_each(listed, page)
        for image, own_mask in zip(pages.images, _mask_of_each(mask, images, pages), strict=True):
            yield self._map_page(image, None, own_mask, box, request)

    def _map_page(
        self, image: ImageSource, page: int | None, mask: Any, box: Box | None, request: MapRequest
    ) -> TextureMap:
        """`page` is given for a layer of an array, which does not know its own number."""
        with naming(image), limiting_libraries(request.jobs):
            raster = self._open(image, request.bands, request.white)
            extent = find_extent(raster, mask, box)
            store = PieceStore(raster.level_shapes[0], len(self.classes), request.probabilities)
            for piece in self._pieces(raster, extent.boxes, request) if extent.boxes else ():
                store.add(piece, extent.inside(piece.box))
            found = TextureMap(raster, self.legend, store, raster.page if page is None else page)
            if not found.mapped_share and found.page is None:  # one empty page must not stop a stack
                raise no_data(masked=mask is not None or box is not None)
            return found


def _mask_of_each(mask: Any, images: Images, pages: Pages) -> Sequence[Any]:
    # An array of masks for a file of pages stays whole, and each page takes its own layer.
    is_for_stack = isinstance(mask, np.ndarray) and is_single(images)
    if mask is None or is_single(mask) or is_for_stack or is_shapes(mask):
        return [mask] * len(pages.images)
    if not hasattr(mask, "__iter__"):
        raise OptionError(f"a mask is a path, an array or a list of them, not {mask!r}")
    return pages.spread(list(mask), "masks")
