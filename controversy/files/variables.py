"""The arrays inside a file that holds several. Each is read only when it is asked for."""

import contextlib
import functools
import math
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from controversy.errors import InputError
from controversy.limits import require_memory

Variables = dict[str, Callable[[], Any]]
"""By name. The fields of a struct, or the members of a group, are named `outer.inner`."""


def npz(path: Path, stack: contextlib.ExitStack) -> Variables:
    archive = stack.enter_context(zipfile.ZipFile(path))

    def read(member: zipfile.ZipInfo) -> np.ndarray:
        require_memory(member.file_size, f"Reading {member.filename} from {path}")
        with archive.open(member) as file:
            return np.lib.format.read_array(file, allow_pickle=False)

    members = {own.filename.removesuffix(".npy"): own for own in archive.infolist()}
    return {name: functools.partial(read, own) for name, own in members.items()}


def matlab(path: Path, stack: contextlib.ExitStack) -> Variables:
    import h5py
    from scipy import io

    if h5py.is_hdf5(path):  # Version 7.3.
        return hdf5(path, stack)
    listed = io.whosmat(path)
    require_memory(sum(8 * math.prod(shape) for _, shape, _ in listed), f"Reading {path}")
    loaded = io.loadmat(path)
    leaves = (leaf for name, *_ in listed for leaf in _fields(name, loaded[name]))
    return {name: functools.partial(_stacked, value) for name, value in leaves}


def _fields(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if value.dtype.names is None:
        yield name, value
        return
    for field in value.dtype.names:
        yield from _fields(
            f"{name}.{field}", value[field].item() if value.size == 1 else value[field]
        )


def _stacked(value: Any) -> np.ndarray:
    """Join the entries of a struct array or a cell array, with its own axes first."""
    if hasattr(value, "toarray"):
        return value.toarray()
    if value.dtype != object:
        return value
    entries = [np.squeeze(_stacked(own)) for own in value.flat]
    return np.reshape(entries, (*np.squeeze(value).shape, *entries[0].shape))


def hdf5(path: Path, stack: contextlib.ExitStack) -> Variables:
    """Read plain HDF5, and what MATLAB, bdpy and rsatoolbox keep in it."""
    import h5py

    file = stack.enter_context(h5py.File(path, "r"))
    found: Variables = {}

    def read(own: Any) -> np.ndarray:
        if own.external or own.is_virtual:
            raise InputError(f"{own.name} in {path} points to other files. Save it in one file.")
        require_memory(own.nbytes, f"Reading {own.name} from {path}")
        if h5py.check_string_dtype(own.dtype):
            return np.array(own.asstr("utf-8")[()], str)
        values = own[()]
        if h5py.check_ref_dtype(own.dtype):
            return _stacked(np.frompyfunc(lambda ref: read(file[ref]), 1, 1)(values.T))
        if own.attrs.get("MATLAB_class") == b"char":
            return np.array(["".join(map(chr, row)) for row in values.T])
        # MATLAB stores columns first.
        return values.T if "MATLAB_class" in own.attrs else values

    def add(name: str, own: Any) -> None:
        if isinstance(own, h5py.Dataset) and not name.startswith("#"):
            found[name.replace("/", ".")] = functools.partial(read, own)

    file.visititems(add)
    if {"dataset", "metadata.key", "metadata.value"} <= found.keys():  # A BData file.
        columns = dict(zip(found["metadata.key"](), found["metadata.value"]() == 1, strict=True))
        return {
            str(name): functools.partial(lambda own: found["dataset"]()[:, own], own)
            for name, own in columns.items()
            if own.any()
        }
    return {"dissimilarities": found["dissimilarities"]} if "dissimilarities" in found else found


def safetensors(path: Path, stack: contextlib.ExitStack) -> Variables:
    from safetensors import safe_open

    file: Any = stack.enter_context(safe_open(path, "flax"))
    return {name: functools.partial(_tensor, file, name) for name in file.keys()}  # noqa: SIM118


def _tensor(file: Any, name: str) -> np.ndarray:
    values = np.asarray(file.get_tensor(name))
    return values if values.dtype.kind in "biuf" else values.astype(np.float32)


def pytorch(path: Path, stack: contextlib.ExitStack) -> Variables:
    from controversy.models.extras import require

    require("torch")
    from controversy.models.bridge_files import read_tensors

    arrays: Mapping[str, np.ndarray] = read_tensors(path)
    return {name: functools.partial(np.asarray, own) for name, own in arrays.items()}
