"""Events, poses, cameras, sequences and pictures."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evreef_data.camera import Camera
    from evreef_data.events import Events
    from evreef_data.sequence import Sequence
    from evreef_data.window import Window
    from evreef_data.writer import SequenceWriter

__all__ = ["Camera", "Events", "Sequence", "SequenceWriter", "Window"]

_MODULES = {
    "Camera": "camera",
    "Events": "events",
    "Sequence": "sequence",
    "SequenceWriter": "writer",
    "Window": "window",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `evreef --help` loads neither NumPy nor HDF5."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
