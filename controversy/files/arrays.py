"""Array files. Nothing is unpickled."""

import contextlib
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from controversy.errors import InputError, require_choice

SUFFIXES = (".npy", ".npz")


def read_array(path: Path, key: str | None = None) -> np.ndarray:
    """Map a `.npy` file into memory, or read one variable of a `.npz` file."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path} is not a .npy or .npz file. Save the array with numpy.save.")
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            if key is not None:
                raise InputError(f"{path} holds a single array, so leave out ':{key}'.")
            return loaded
        with loaded:
            if key is None and len(loaded.files) != 1:
                raise InputError(
                    f"{path} holds {len(loaded.files)} arrays ({', '.join(loaded.files)}). Pick "
                    f"one, as in {path.name}:KEY."
                )
            key = loaded.files[0] if key is None else key
            require_choice(f"variable in {path.name}", key, loaded.files)
            return loaded[key]
    except InputError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is not a whole NumPy file of plain numbers: it is cut short, holds Python "
            "objects, or has another format. Save a numeric array with numpy.save."
        ) from error


class _Appender:
    def __init__(self, file: BinaryIO):
        self._file = file

    def __setitem__(self, next_rows: slice, values: np.ndarray) -> None:
        self._file.write(values.astype("<f4").tobytes())


@contextlib.contextmanager
def writing_rows(path: Path, shape: tuple[int, ...]) -> Iterator[Any]:
    """Take float32 rows in order, and make them a `.npy` file once all are there."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".writing-") as aside:
        with Path(aside, path.name).open("wb") as file:
            header: Any = {"descr": "<f4", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            yield _Appender(file)
        Path(aside, path.name).replace(path)
