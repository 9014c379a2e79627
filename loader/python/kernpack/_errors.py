"""The exceptions. A file that cannot be read raises OSError, and a bad argument ValueError."""

from __future__ import annotations


class Error(Exception):
    """The base of kernpack's exceptions, also raised for any other failure of the driver."""

    __module__ = "kernpack"

    driver_code: int | None = None
    """The CUresult behind this error, if the driver returned one."""


class NoGpuError(Error):
    """This machine has no working NVIDIA driver, or no such GPU. Catch this to use the CPU."""

    __module__ = "kernpack"


class NoImageError(Error):
    """No image of the module runs here. The message has each image's reason, and the remedy."""

    __module__ = "kernpack"


class NoJitLibraryError(NoImageError):
    """Only PTX fits, and the driver's JIT compiler library is missing."""

    __module__ = "kernpack"


class NotFoundError(Error, LookupError):
    """No module, kernel or variable has that name, or several have it."""

    __module__ = "kernpack"


class PackError(Error):
    """The pack is damaged, is not the pinned one, needs a newer kernpack, or cannot be made."""

    __module__ = "kernpack"


class CompileError(Error):
    """A compiler is missing, or has failed. The message has what it printed."""

    __module__ = "kernpack"


class RefusedError(Error):
    """Raise this in the function of `Pack.load_with` to have the next image tried."""

    __module__ = "kernpack"
