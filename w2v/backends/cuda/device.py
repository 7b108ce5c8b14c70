"""One GPU, through the CUDA driver API: memory, transfers and kernel launches."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
from cuda.bindings import driver
from numpy.typing import DTypeLike, NDArray

from w2v.backends.cuda.compiler import WARP_COUNT, KernelVariant, load_kernel
from w2v.errors import W2VError

MIN_DRIVER_VERSION = 13_000  # CUDA 13.0, the major version of cuda-bindings.
MIN_CAPABILITY = 80
DEFAULT_STREAM = 0  # Transfers use it. Kernels use a non-blocking stream, so the two overlap.
SCRATCH_ARGUMENT_COUNT = 2  # Triton appends two scratch pointers, which these kernels do not use.
SCALAR_TYPES = {int: "i32", float: "fp32", np.uint64: "u64"}
ARGUMENT_FORMATS = {"i32": "i4x", "fp32": "f4x"}  # Each argument has eight bytes. The other types fill them.


class DeviceArray(NamedTuple):
    """A one-dimensional array in GPU memory."""

    address: int
    dtype: np.dtype[Any]


type Argument = DeviceArray | int | float | np.uint64


def get_argument_type(argument: Argument) -> str:
    """Return Triton's name for the type of a kernel `argument`."""
    if isinstance(argument, DeviceArray):
        return f"*{argument.dtype.kind.replace('f', 'fp')}{8 * argument.dtype.itemsize}"
    return SCALAR_TYPES[type(argument)]


def call_driver(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return the first result of the driver's `function`, if it has any. Raises `W2VError` if it fails."""
    status, *results = function(*arguments)
    if status:
        raise W2VError(f"the GPU failed with {status.name} in {function.__name__}: check it with nvidia-smi")
    return results[0] if results else None


def _initialize_driver() -> None:
    try:
        driver_version = call_driver(driver.cuDriverGetVersion)
    except RuntimeError as error:  # The driver's library cannot be loaded.
        raise W2VError("--device cuda found no NVIDIA driver: install one, or use --device cpu") from error
    if driver_version < MIN_DRIVER_VERSION:
        raise W2VError(
            f"the NVIDIA driver supports CUDA {driver_version // 1000}.{driver_version % 1000 // 10}, and "
            f"--device cuda needs {MIN_DRIVER_VERSION // 1000}.0: install driver 580 or later"
        )
    if status := driver.cuInit(0)[0]:
        raise W2VError(
            f"--device cuda found no usable GPU ({status.name}): check nvidia-smi and CUDA_VISIBLE_DEVICES, "
            "or use --device cpu"
        )


class _Launcher:
    """A kernel that is loaded on the GPU until `resources` closes, and the buffer for its arguments."""

    def __init__(self, variant: KernelVariant, resources: ExitStack) -> None:
        cubin, self._shared_bytes = load_kernel(variant)
        module = call_driver(driver.cuModuleLoadData, cubin)
        resources.callback(driver.cuModuleUnload, module)
        self._function = call_driver(driver.cuModuleGetFunction, module, variant.name.encode())
        attribute = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        call_driver(driver.cuFuncSetAttribute, self._function, attribute, self._shared_bytes)
        self._format = struct.Struct("".join(ARGUMENT_FORMATS.get(name, "Q") for name in variant.argument_types))
        self._values = np.zeros(len(variant.argument_types) + SCRATCH_ARGUMENT_COUNT, np.uint64)
        self._addresses = self._values.ctypes.data + 8 * np.arange(len(self._values))

    def launch(self, program_count: int, arguments: Sequence[Argument], stream: Any) -> None:
        values = [argument.address if isinstance(argument, DeviceArray) else argument for argument in arguments]
        self._format.pack_into(self._values.data, 0, *values)
        shape = (program_count, 1, 1, 32 * WARP_COUNT, 1, 1, self._shared_bytes)
        call_driver(driver.cuLaunchKernel, self._function, *shape, stream, self._addresses.ctypes.data, 0)


class Device:
    """The first visible GPU. Raises `W2VError` if there is none, or if it or its driver is too old.

    Kernels run asynchronously, in the order of their launches. Transfers block, and do not wait for kernels.
    """

    def __init__(self) -> None:
        _initialize_driver()
        self._handle = call_driver(driver.cuDeviceGet, 0)
        major, minor = (self._get_attribute(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
        self.capability = 10 * major + minor
        if self.capability < MIN_CAPABILITY:
            raise W2VError(
                f"the GPU has compute capability {major}.{minor}, and --device cuda needs {MIN_CAPABILITY / 10} "
                "(Ampere) or later: use --device cpu"
            )
        self.multiprocessor_count = self._get_attribute("MULTIPROCESSOR_COUNT")
        self._context = call_driver(driver.cuDevicePrimaryCtxRetain, self._handle)
        self.bind_thread()
        self._stream = call_driver(driver.cuStreamCreate, driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
        self._resources = ExitStack()
        self._launchers: dict[tuple[Any, ...], _Launcher] = {}

    def _get_attribute(self, name: str) -> int:
        attribute = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return call_driver(driver.cuDeviceGetAttribute, attribute, self._handle)

    def bind_thread(self) -> None:
        """Let the calling thread use this device."""
        call_driver(driver.cuCtxSetCurrent, self._context)

    def get_free_bytes(self) -> int:
        """Return the GPU memory that is available now."""
        return call_driver(driver.cuMemGetInfo)

    def allocate(self, length: int, dtype: DTypeLike) -> DeviceArray:
        """Return `length` zeros of `dtype` in GPU memory, valid until `free_resources`."""
        byte_count = max(1, length) * np.dtype(dtype).itemsize
        address = call_driver(driver.cuMemAlloc, byte_count)
        self._resources.callback(driver.cuMemFree, address)
        call_driver(driver.cuMemsetD8, address, 0, byte_count)
        call_driver(driver.cuStreamSynchronize, DEFAULT_STREAM)
        return DeviceArray(int(address), np.dtype(dtype))

    def allocate_pinned(self, length: int, dtype: DTypeLike) -> NDArray[Any]:
        """Return `length` elements of `dtype` in page-locked host memory, valid until `free_resources`."""
        byte_count = max(1, length) * np.dtype(dtype).itemsize
        address = call_driver(driver.cuMemHostAlloc, byte_count, 0)
        self._resources.callback(driver.cuMemFreeHost, address)
        return np.frombuffer((ctypes.c_byte * byte_count).from_address(address), dtype, length)

    def upload(self, source: NDArray[Any], destination: DeviceArray) -> None:
        """Copy the contiguous `source` to the start of `destination`."""
        call_driver(driver.cuMemcpyHtoD, destination.address, source.ctypes.data, source.nbytes)
        call_driver(driver.cuStreamSynchronize, DEFAULT_STREAM)  # A copy from pageable memory returns early.

    def download(self, source: DeviceArray, destination: NDArray[Any]) -> None:
        """Fill the contiguous `destination` from the start of `source`."""
        call_driver(driver.cuMemcpyDtoH, destination.ctypes.data, source.address, destination.nbytes)

    def launch(self, name: str, program_count: int, *arguments: Argument, **constants: int) -> None:
        """Enqueue `program_count` programs of the kernel `name`, which is compiled for `constants` on first use."""
        key = (name, *constants.values())
        if key not in self._launchers:
            variant = KernelVariant(name, tuple(map(get_argument_type, arguments)), constants, self.capability)
            self._launchers[key] = _Launcher(variant, self._resources)
        self._launchers[key].launch(program_count, arguments, self._stream)

    def record_event(self) -> Any:
        """Return an event for one call of `wait_for_event`, which follows the kernels launched so far."""
        event = call_driver(driver.cuEventCreate, driver.CUevent_flags.CU_EVENT_DISABLE_TIMING)
        call_driver(driver.cuEventRecord, event, self._stream)
        return event

    def wait_for_event(self, event: Any) -> None:
        """Block until the kernels before `event` have finished, and destroy it."""
        call_driver(driver.cuEventSynchronize, event)
        call_driver(driver.cuEventDestroy, event)

    def free_resources(self) -> None:
        """Wait for the kernels, and free all arrays and modules. Errors are ignored, so that they hide no other."""
        driver.cuStreamSynchronize(self._stream)
        self._launchers.clear()
        self._resources.close()

    def close(self) -> None:
        """Free all resources, and release the CUDA context."""
        self.free_resources()
        driver.cuStreamDestroy(self._stream)
        driver.cuDevicePrimaryCtxRelease(self._handle)
