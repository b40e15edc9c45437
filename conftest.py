"""Set-up for the tests and for the examples in docstrings."""

import importlib.util
import os

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import controversy as cv

# Tests spend their time compiling, and little running what was compiled.
jax.config.update("jax_disable_most_optimizations", True)

# Two PyTorch processes whose threads wait for each other's cores slow down tenfold.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")

# Looking for examples imports a file, and these need PyTorch.
collect_ignore_glob = [] if importlib.util.find_spec("torch") else ["*/models/bridge*"]


@pytest.fixture(autouse=True)
def _example_names(doctest_namespace):
    doctest_namespace.update(cv=cv, jax=jax, jnp=jnp, np=np, optax=optax)


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    os.environ["CONTROVERSY_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True, scope="module")
def _free_compiled_code():
    """Each compiled function holds memory mappings, and a process may only have so many."""
    yield
    jax.clear_caches()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _forbid_skips((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skips((yield))


def _forbid_skips(report):
    if report.skipped and os.environ.get("CONTROVERSY_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"No test may skip: {report.longrepr[-1]}"
    return report
