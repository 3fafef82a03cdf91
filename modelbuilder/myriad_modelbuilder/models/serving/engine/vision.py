"""Turns a prompt with pictures into embeddings that the language model reads like any other."""

import io
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import PIL.Image
import PIL.ImageOps
import torch
import transformers

from myriad.errors import InvalidInput
from myriad_modelbuilder.models.serving.engine import projections
from myriad_modelbuilder.models.serving.engine.adapters import Adapter
from myriad_modelbuilder.models.serving.engine.loader import LOCAL_ONLY, cannot_load
from myriad_modelbuilder.models.serving.requests import Image

MOST_IMAGES = 8
MOST_BYTES = 20 * 2**20
MOST_PIXELS = 25_000_000
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF")
# Their language models read a picture as ordinary tokens, in order. Others give pictures
# positions or attention of their own, and would answer wrongly with no sign of it.
_FAMILIES = ("idefics3", "smolvlm", "llava")


class ImageEncoder:
    def __init__(self, folder: Path, model: Any) -> None:
        if model.config.model_type not in _FAMILIES:
            raise cannot_load(
                f"vision models of the type {model.config.model_type} are not served, "
                f"only {', '.join(_FAMILIES)}."
            )
        self._model = model
        self._processor = transformers.AutoProcessor.from_pretrained(folder, **LOCAL_ONLY)
        self.chat_template: str | None = self._processor.chat_template

    def look(self, prompt: str, images: Sequence[Image]) -> tuple[list[int], dict[str, Any]]:
        """The prompt's tokens, with places for the pictures, and the pixels to fill them."""
        if len(images) > MOST_IMAGES:
            raise InvalidInput(f"A request may have at most {MOST_IMAGES} images.")
        pictures = [_decoded(image, number) for number, image in enumerate(images, 1)]
        try:
            inputs = self._processor(
                text=[prompt],
                images=[pictures],
                add_special_tokens=False,
                return_tensors="pt",
                **self._sizing(pictures),
            )
        except ValueError as error:
            raise InvalidInput(f"The model cannot take these images: {error}") from None
        pixels = {name: value for name, value in inputs.items() if name.startswith("pixel_")}
        return inputs["input_ids"][0].tolist(), pixels

    def embed(self, tokens: list[int], pixels: dict[str, Any], adapter: Adapter | None) -> Any:
        model = self._model
        ids = torch.tensor(tokens, device=model.device)
        with torch.inference_mode(), projections.adapting([(adapter, len(tokens))]):
            embeddings = model.get_input_embeddings()(ids)
            features = torch.cat(list(self._features(pixels)))
            embeddings[ids == model.config.image_token_id] = features.to(embeddings)
        return embeddings

    def _features(self, pixels: dict[str, Any]) -> Iterator[Any]:
        """A tile at a time, which bounds the memory. Its last three axes are colour and place."""
        axis = pixels["pixel_values"].dim() - 4
        for at in range(pixels["pixel_values"].shape[axis]):
            tile = {k: v.narrow(axis, at, 1).to(self._model.device) for k, v in pixels.items()}
            yield from self._model.get_image_features(**tile, return_dict=True).pooler_output

    def _sizing(self, pictures: Sequence[PIL.Image.Image]) -> dict[str, Any]:
        """Left alone, a tiling processor enlarges even an icon to 17 tiles, at seconds each."""
        resizer = self._processor.image_processor
        if not getattr(resizer, "do_image_splitting", False):
            return {}
        tile = resizer.max_image_size["longest_edge"]
        needed = math.ceil(max(max(picture.size) for picture in pictures) / tile) * tile
        return {"size": {"longest_edge": min(needed, resizer.size["longest_edge"])}}


def _decoded(image: Image, number: int) -> PIL.Image.Image:
    too_large = InvalidInput(
        f"Image {number} is too large. "
        f"The most is {MOST_BYTES >> 20} MiB and {MOST_PIXELS // 10**6} million pixels."
    )
    if len(image.data) > MOST_BYTES:
        raise too_large
    try:
        picture = PIL.Image.open(io.BytesIO(image.data), formats=_FORMATS)
        if picture.width * picture.height > MOST_PIXELS:
            raise too_large
        upright = PIL.ImageOps.exif_transpose(picture).convert("RGBA")
    except PIL.Image.DecompressionBombError:
        raise too_large from None
    except (OSError, ValueError, SyntaxError):
        raise InvalidInput(f"Image {number} is damaged, or not PNG, JPEG, WebP or GIF.") from None
    paper = PIL.Image.new("RGBA", upright.size, "white")
    return PIL.Image.alpha_composite(paper, upright).convert("RGB")
