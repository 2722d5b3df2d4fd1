"""The base class of the models that make maps. It handles the images, pages, masks and boxes for all of them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypedDict, Unpack, overload

import numpy as np

from spirula.aliases import Bands, Box, DaskClient, ImageSource, Label, Progress
from spirula.annotations import Marks
from spirula.annotations.inputs import Annotation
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

type MapMask = Annotation | Marks | None
type MapMasks = MapMask | Iterable[MapMask]  # one for all the images, or one for each


class MapRequest(NamedTuple):
    """The options of `Mapper.map` that are passed on to the subclass."""

    window: int | None = None
    bands: Bands = None
    white: float | None = None
    probabilities: bool = False
    jobs: int | None = None
    client: DaskClient | None = None
    progress: Progress | None = None


class _MapOptions(TypedDict, total=False):
    """The keywords of `Mapper.map`, for its overloads."""

    mask: MapMasks
    box: Box | None
    probabilities: bool
    page: int | None
    bands: Bands
    white: float | None
    jobs: int | None
    client: DaskClient | None
    progress: Progress | None


class Mapper(ABC):
    """A model that labels pixels. A subclass opens an image, and makes the pieces of its map."""

    classes: list[Label]
    legend: Legend

    @abstractmethod
    def _open(self, image: ImageSource, bands: Bands, white: float | None) -> Raster:
        """Open one page, with the bands that the model needs."""

    @abstractmethod
    def _pieces(self, raster: Raster, boxes: list[Box], request: MapRequest) -> Iterator[Piece]:
        """Yield the map of each box, in order. There is at least one box, and each lies within one tile."""

    # A type checker cannot see that a path or an array holds several images, and then `map` returns a list too.
    @overload
    def map(  # type: ignore[overload-overlap]
        self, image: ImageSource, window: int | None = None, **options: Unpack[_MapOptions]
    ) -> TextureMap: ...

    @overload
    def map(
        self, image: Iterable[ImageSource], window: int | None = None, **options: Unpack[_MapOptions]
    ) -> list[TextureMap]: ...

    def map(
        self,
        image: Images,
        window: int | None = None,
        *,
        mask: MapMasks = None,
        box: Box | None = None,
        probabilities: bool = False,
        page: int | None = None,
        bands: Bands = None,
        white: float | None = None,
        jobs: int | None = None,
        client: DaskClient | None = None,
        progress: Progress | None = None,
    ) -> TextureMap | list[TextureMap]:
        """Give every pixel of an image a class.

        Parameters
        ----------
        image : array, file or Raster, or a list or folder of them
            The image or images to map.
        window : int, optional
            The side, in pixels, of a typical window in which textures are recognised. By default the model chooses it.
            A model that was trained on annotations takes none.
        mask : array, file or GeoJSON, or a list with one for each image, optional
            Only the pixels that it marks are mapped.
        box : (left, top, right, bottom), optional
            Only the pixels within it are mapped. Without a mask or a box, a slide's empty glass is skipped.
        probabilities : bool
            Whether the map keeps each class's probability at each pixel.
        page : int, optional
            The page of a stack to map, counted from 0. By default, all the pages.
        bands, white
            As for `open_image`.
        jobs, client, progress
            As for `describe`.

        Returns
        -------
        A `TextureMap` for one image or page. For a stack, a list or a folder, a list with a map for each page.

        Examples
        --------
        >>> model = spirula.train("mosaic.png", annotations="strokes")  # doctest: +SKIP
        >>> model.map("mosaic.png", box=(0, 0, 512, 256))  # doctest: +SKIP
        <TextureMap of 3 classes: 768×256>
        """
        request = MapRequest(window, bands, white, probabilities, jobs, client, progress)
        maps = list(self._maps(image, page, mask, box, request))
        is_one_image = is_single(image) or (page is not None and is_cube(image))
        return maps[0] if is_one_image and len(maps) == 1 else maps

    def map_each(
        self,
        images: Images,
        window: int | None = None,
        *,
        mask: MapMasks = None,
        box: Box | None = None,
        probabilities: bool = False,
        page: int | None = None,
        bands: Bands = None,
        white: float | None = None,
        jobs: int | None = None,
        client: DaskClient | None = None,
        progress: Progress | None = None,
    ) -> Iterator[TextureMap]:
        """Map images one at a time, so that only one map need be held in memory.

        Parameters
        ----------
        images : array, file or Raster, or a list or folder of them
            The images to map.
        window, mask, box, probabilities, page, bands, white, jobs, client, progress
            As for `map`.

        Returns
        -------
        An iterator with a `TextureMap` for each image, or for each page of a stack.

        Examples
        --------
        >>> for found in model.map_each(["mosaic.png"]):  # doctest: +SKIP
        ...     found.save_labels(f"{found.path.stem}-labels.tif")  # doctest: +SKIP
        """
        request = MapRequest(window, bands, white, probabilities, jobs, client, progress)
        return self._maps(images, page, mask, box, request)

    def _maps(
        self, images: Images, page: int | None, mask: MapMasks, box: Box | None, request: MapRequest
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
        self, image: ImageSource, page: int | None, mask: MapMask, box: Box | None, request: MapRequest
    ) -> TextureMap:
        """Map one page. `page` is given only for a slice of an array, which does not know its own number."""
        with naming(image), limiting_libraries(request.jobs):
            raster = self._open(image, request.bands, request.white)
            extent = find_extent(raster, mask, box)
            store = PieceStore(raster.level_shapes[0], len(self.classes), request.probabilities)
            if extent.boxes:
                for piece in self._pieces(raster, extent.boxes, request):
                    store.add(piece, extent.inside(piece.box))
            found = TextureMap(raster, self.legend, store, raster.page if page is None else page)
            if not found.mapped_share and found.page is None:  # One empty page must not stop the rest of a stack.
                raise no_data(masked=mask is not None or box is not None)
            return found


def _mask_of_each(mask: Any, images: Images, pages: Pages) -> Sequence[Any]:
    """Return the mask of each page."""
    # An array of masks for a multi-page file is passed on whole, and each page later takes its own slice of it.
    is_for_stack = isinstance(mask, np.ndarray) and is_single(images)
    if mask is None or is_single(mask) or is_for_stack or is_shapes(mask):
        return [mask] * len(pages.images)
    if not hasattr(mask, "__iter__"):
        raise OptionError(f"a mask is a path, an array or a list of them, not {mask!r}")
    return pages.per_page(list(mask), "masks")
