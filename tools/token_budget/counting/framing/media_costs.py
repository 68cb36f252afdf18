"""What each provider bills for an image, a PDF or a recording."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from token_budget.core.media import Media
from token_budget.counting.framing.media_sizes import Size, duration_seconds, image_size, read_pdf
from token_budget.counting.framing.rules import Estimate

ImageFormula = Callable[[Size, str], int]
"""Takes the size in pixels and the detail asked for."""

_MARGIN = 0.1
# What a link or an upload holds is unknown. The count assumes a small file, and the margin covers a large one.
_ASSUMED_IMAGE = Size(640, 480)
_LARGE_IMAGE = Size(4032, 3024)
_ASSUMED_PAGE = Size(612, 792)
_SHORT_PAGE_TOKENS = 150
_FULL_PAGE_TOKENS = 700
_ASSUMED_SECONDS = 10
_LONG_SECONDS = 120

_TILE_RATES = (("gpt-4o-mini", 2_833, 5_667), ("gpt-5", 70, 140), ("o1", 75, 150), ("o3", 75, 150), ("", 85, 170))
_PATCH_FACTORS = {"gpt-4.1-mini": 1.62, "gpt-4.1-nano": 2.46, "o4-mini": 1.72, "gpt-5-mini": 1.2, "gpt-5-nano": 1.5}
_GEMINI_2_TILE = 258
_GEMINI_3_BUDGETS = {"low": 280, "medium": 560, "high": 1_120, "ultra_high": 2_240}


@dataclass(frozen=True)
class MediaRates:
    image: ImageFormula
    page: ImageFormula
    """The picture of one PDF page, from its size in points."""
    document_tokens: int = 0
    """The wrapper around a file, plain text or PDF."""
    bills_pdf_text: bool = True
    audio_tokens_per_second: int = 32
    video_tokens_per_second: int = 295

    def __call__(self, media: Media) -> Estimate:
        if media.text is not None:
            return Estimate(self.document_tokens, self.document_tokens)
        if media.kind == "image":
            return self._image(media)
        return self._document(media) if media.kind == "document" else self._recording(media)

    def _image(self, media: Media) -> Estimate:
        if size := image_size(media):
            return _measured(self.image(size, media.detail))
        tokens, most = self.image(_ASSUMED_IMAGE, media.detail), self.image(_LARGE_IMAGE, media.detail)
        note = "An image that is linked or unreadable counts as 640 x 480 pixels."
        return Estimate(tokens, max(most - tokens, math.ceil(tokens * _MARGIN)), note=note)

    def _document(self, media: Media) -> Estimate:
        unread_page = _FULL_PAGE_TOKENS * self.bills_pdf_text
        if not (pdf := read_pdf(media, self.bills_pdf_text)):
            blank = self.document_tokens + self.page(_ASSUMED_PAGE, media.detail)
            tokens = blank + _SHORT_PAGE_TOKENS * self.bills_pdf_text
            note = "A file that is linked, unreadable or not a PDF counts as one page."
            return Estimate(tokens, 2 * (blank + unread_page) - tokens, note=note)
        pages = int(_clipped(pdf.pages, media))
        page = self.page(pdf.page_size, media.detail) + (0 if pdf.sampled_pages else unread_page)
        estimate = _measured(self.document_tokens + pages * page)
        return estimate._replace(text=pdf.sample, text_scale=pages / (pdf.sampled_pages or 1))

    def _recording(self, media: Media) -> Estimate:
        rate = self.audio_tokens_per_second if media.kind == "audio" else self.video_tokens_per_second
        if math.isfinite(seconds := duration_seconds(media) or media.clip[1]):
            return _measured(math.ceil(_clipped(seconds, media) * rate))
        note = "A recording that is linked or unreadable counts as ten seconds."
        return Estimate(_ASSUMED_SECONDS * rate, (_LONG_SECONDS - _ASSUMED_SECONDS) * rate, note=note)


def _measured(tokens: int) -> Estimate:
    return Estimate(tokens, math.ceil(tokens * _MARGIN))


def _clipped(length: float, media: Media) -> float:
    return max(min(length, media.clip[1]) - media.clip[0], 0)


def _cells(size: Size, side: float) -> int:
    return math.ceil(size.width / side) * math.ceil(size.height / side)


def _shrunk(size: Size, scale: float) -> Size:
    return size if scale >= 1 else Size(max(round(size.width * scale), 1), max(round(size.height * scale), 1))


def _grid(size: Size, budget: int) -> int:
    """The cells of the largest grid with about this shape that the budget holds."""
    columns = min(max(int(math.sqrt(budget * size.width / size.height)), 1), budget)
    rows = min(max(int(math.sqrt(budget * size.height / size.width)), 1), budget)
    return columns * rows


def claude_media(high_resolution: bool) -> MediaRates:
    image = partial(_claude_image, 2_576, 4_784) if high_resolution else partial(_claude_image, 1_568, 1_568)
    return MediaRates(image, lambda page, _: _claude_image(1_568, 1_568, Size(page.width * 4, page.height * 4), ""), 32)


def _claude_image(max_edge: int, max_patches: int, size: Size, detail: str) -> int:
    size = _shrunk(size, max_edge / max(size))
    patches = _cells(size, 28)
    return 4 + (patches if patches <= max_patches else _grid(size, max_patches))


def openai_media(name: str, version: tuple[int, int], responses: bool) -> MediaRates:
    factor = next((factor for prefix, factor in _PATCH_FACTORS.items() if name.startswith(prefix)), None)
    if version >= (5, 2):
        image: ImageFormula = partial(_openai_patches, 1.2, 2_500, 2_500 if version < (5, 5) else 10_000)
    elif factor:
        image = partial(_openai_patches, factor, 1_536, 1_536)
    else:
        _, base, per_tile = next(row for row in _TILE_RATES if name.startswith(row[0]))
        image = partial(_openai_tiles, base, per_tile)
    wrapper_tokens = 2 if responses and version >= (5, 0) else 33
    return MediaRates(image, lambda size, detail: 0 if responses else 183, wrapper_tokens, audio_tokens_per_second=10)


def _openai_tiles(base: int, per_tile: int, size: Size, detail: str) -> int:
    if detail == "low":
        return base
    return base + per_tile * _cells(_shrunk(size, min(2_048 / max(size), 768 / min(size))), 512)


def _openai_patches(factor: float, high_budget: int, default_budget: int, size: Size, detail: str) -> int:
    budget = {"low": 256, "high": high_budget, "original": 10_000}.get(detail, default_budget)
    patches = _cells(size, 32)
    return math.ceil(factor * (patches if patches <= budget else _grid(size, budget)))


def gemini_media(version: tuple[int, int]) -> MediaRates:
    if version >= (3, 0):
        return MediaRates(partial(_gemini_3_image, "high"), partial(_gemini_3_image, "medium"), 0, False, 25, 95)
    image = partial(_gemini_2_image, "high" if version < (2, 5) else "medium")
    return MediaRates(image, lambda size, detail: _GEMINI_2_TILE, bills_pdf_text=False)


def _gemini_3_image(default_detail: str, size: Size, detail: str) -> int:
    return _grid(size, _GEMINI_3_BUDGETS.get(detail, _GEMINI_3_BUDGETS[default_detail]))


def _gemini_2_image(default_detail: str, size: Size, detail: str) -> int:
    if detail == "low":
        return 66
    if (detail or default_detail) == "medium" or max(size) <= 384:
        return _GEMINI_2_TILE
    size = _shrunk(size, 3_072 / max(size))
    return _GEMINI_2_TILE * _cells(size, min(max(min(size) / 1.5, 256), 768))
