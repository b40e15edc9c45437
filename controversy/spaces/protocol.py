"""What a search may ask of a continuous space."""

from typing import ClassVar, Protocol

from jaxtyping import Array, PRNGKeyArray, PyTree, Shaped

Stimuli = Shaped[Array, "stimulus ..."]


class Space(Protocol):
    """Maps parameters to stimuli, differentiably. It never sees a model."""

    rate: ClassVar[float]
    """A good step size for Adam."""

    evolves: ClassVar[bool]
    """Whether evolution is the better default when there are few parameters."""

    references: ClassVar[int]
    """How many samples stand for the space when the user gives no reference stimuli."""

    def init(self, key: PRNGKeyArray, count: int) -> PyTree:
        """Give starting parameters for `count` stimuli."""

    def project(self, parameters: PyTree) -> PyTree:
        """Move parameters to the nearest valid ones."""

    def render(self, parameters: PyTree) -> Stimuli:
        """Give the stimuli."""

    def finish(self, stimuli: Stimuli) -> Stimuli:
        """Give rendered stimuli as they will be saved."""

    def sample(self, key: PRNGKeyArray, count: int) -> Stimuli:
        """Draw ordinary stimuli, for comparison."""

    @property
    def varies(self) -> bool:
        """Whether `present` depends on its key."""

    def present(self, stimuli: Stimuli, key: PRNGKeyArray) -> Stimuli:
        """Give the saved stimuli as they reach the eye."""
