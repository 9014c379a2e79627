from collections.abc import Callable, Iterable, Iterator, Mapping
from os import PathLike
from typing import Any, Literal, Protocol, SupportsIndex, TypeVar, final

from typing_extensions import Buffer, Self, TypeAlias

__all__ = ["Image", "Kernel", "Module", "Pack", "Packer", "Variable", "__version__", "run"]
__version__: str

class _Resource(Protocol):
    def read_bytes(self) -> bytes: ...

class _TorchDevice(Protocol):
    @property
    def index(self) -> int | None: ...

class _CudaCoreDevice(Protocol):
    @property
    def device_id(self) -> int: ...

class _CupyDevice(Protocol):
    @property
    def id(self) -> int: ...

_T = TypeVar("_T")
_Path: TypeAlias = str | PathLike[str]
_Version: TypeAlias = str | int | tuple[int, ...]
_Device: TypeAlias = SupportsIndex | _TorchDevice | _CudaCoreDevice | _CupyDevice
_Jit: TypeAlias = Literal["allow", "force", "disable"]
_List: TypeAlias = _Version | Iterable[_Version]

@final
class Packer:
    def __new__(
        cls,
        manifest: _Path | None = None,
        *,
        arch: _List | None = None,
        flags: list[str] | tuple[str, ...] | None = None,
        include: list[_Path] | tuple[_Path, ...] | None = None,
        metadata: Mapping[str, object] | None = None,
        level: Literal["none", "fast", "default", "max"] | None = None,
        gpus: _List | None = None,
        toolkits: list[_Path] | tuple[_Path, ...] | None = None,
        jobs: int | None = None,
    ) -> Self: ...
    def add(
        self,
        input: _Path | Buffer,
        module: str | None = None,
        *,
        arch: _List | None = None,
        flags: list[str] | tuple[str, ...] | None = None,
        metadata: Mapping[str, object] | None = None,
    ) -> Self: ...
    def add_source(
        self,
        text: str,
        module: str,
        *,
        arch: _List | None = None,
        flags: list[str] | tuple[str, ...] | None = None,
        metadata: Mapping[str, object] | None = None,
    ) -> Self: ...
    def write(self, path: _Path) -> str: ...
    def to_bytes(self) -> bytes: ...

@final
class Pack:
    @staticmethod
    def open(path: _Path | _Resource, *, digest: str | None = None) -> Pack: ...
    @staticmethod
    def from_bytes(data: Buffer) -> Pack: ...
    @property
    def modules(self) -> list[str]: ...
    def __contains__(self, module: object, /) -> bool: ...
    def __iter__(self) -> Iterator[str]: ...
    def digest(self) -> str: ...
    def images(self, module: str) -> list[Image]: ...
    def select(
        self,
        module: str,
        gpu: _Version | None = None,
        *,
        driver: _Version | None = None,
        device: _Device | None = None,
        jit: _Jit | None = None,
    ) -> Image: ...
    def load(
        self, module: str, device: _Device | None = None, *, jit: _Jit | None = None
    ) -> Module: ...
    def load_with(
        self,
        module: str,
        load: Callable[[Image, bytes], _T],
        gpu: _Version | None = None,
        *,
        driver: _Version | None = None,
        device: _Device | None = None,
        jit: _Jit | None = None,
    ) -> _T: ...

@final
class Image:
    @property
    def kind(self) -> str: ...
    @property
    def target(self) -> str: ...
    @property
    def size(self) -> int: ...
    @property
    def sha256(self) -> str: ...
    @property
    def metadata(self) -> dict[str, str]: ...
    def to_bytes(self) -> bytes: ...
    def symbol(self, name: str) -> str: ...
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...

@final
class Module:
    @property
    def image(self) -> Image: ...
    @property
    def origin(self) -> str: ...
    @property
    def handle(self) -> int: ...
    @property
    def context(self) -> int: ...
    @property
    def kernels(self) -> list[str]: ...
    @property
    def variables(self) -> list[str]: ...
    def kernel(self, name: str) -> Kernel: ...
    def variable(self, name: str) -> Variable: ...

@final
class Kernel:
    @property
    def handle(self) -> int: ...
    def to_cupy(self) -> Any: ...
    def to_cuda_core(self) -> Any: ...

@final
class Variable:
    @property
    def address(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...

def run(args: list[str]) -> int: ...
