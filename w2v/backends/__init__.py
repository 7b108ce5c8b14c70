"""The back ends: one package per device, each implementing `w2v.training.backend.Backend`."""

import sys
from collections.abc import Callable
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from w2v.errors import W2VError
from w2v.settings import Settings

if TYPE_CHECKING:
    from w2v.training.backend import Backend

# Each class, with the condition that selects it. The first match is used, and no other is imported.
BACKENDS: dict[str, Callable[[Settings], bool]] = {
    "w2v.backends.ray.backend:RayBackend": lambda settings: bool(settings.ray),
    "w2v.backends.cuda.backend:CudaBackend": lambda settings: settings.device == "cuda",
    "w2v.backends.cpu.backend:CpuBackend": lambda _: True,
}


def select_backend(settings: Settings) -> Backend[Any]:
    """Construct the back end that `settings` selects. The caller must close it."""
    if settings.ray and sys.platform == "win32":
        raise W2VError("--ray is not supported on Windows: omit it, or run w2v under WSL")
    class_path = next(path for path, is_selected in BACKENDS.items() if is_selected(settings))
    return resolve_name(class_path)(settings)
