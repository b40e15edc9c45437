"""Representational dissimilarity matrices (RDMs): estimating them, and comparing them.

An RDM is condensed, as by `scipy.spatial.distance.squareform`: its upper triangle, row by row.
"""

from controversy.rsa.comparators import compare
from controversy.rsa.distances import rdm

__all__ = ["compare", "rdm"]
