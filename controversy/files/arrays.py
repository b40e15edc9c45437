"""Reading an array from a file. Nothing is unpickled."""

import zipfile
from pathlib import Path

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
