"""What the config's sections have in common."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


def locate(path: Path, info: ValidationInfo) -> Path:
    """Make a path absolute. The validation context says where each setting's paths start from."""
    base: Path = info.context(info.field_name) if info.context else Path()
    return (base / path.expanduser()).resolve()


def as_url(location: object) -> str | None:
    """If it is one. `Path` turns a URL's two slashes into one, so that is taken too."""
    parts = re.fullmatch(r"([a-zA-Z][a-zA-Z0-9]+):/+(.*)", str(location))
    return parts and f"{parts[1].lower()}://{parts[2]}"


def _locate_unless_url(given: Path | str, info: ValidationInfo) -> Path | str:
    return as_url(given) or locate(Path(given), info)


def _as_texts(given: object) -> list[object]:
    """One name may stand without a list, and a name such as 2024 without quotes."""
    items = given if isinstance(given, list | tuple) else [given]
    return [str(item) if isinstance(item, int | float) else item for item in items]


Names = Annotated[tuple[str, ...], BeforeValidator(_as_texts)]
FilePath = Annotated[Path, AfterValidator(locate)]
FileOrUrl = Annotated[Path | str, AfterValidator(_locate_unless_url)]
