"""Earlier releases generated other papers for `demo`. A workspace that has them keeps them."""

from raysys.workspace.manifest import Recipe

_SOURCE = "source:demo"


def is_earlier_demo(papers: Recipe) -> bool:
    return papers.inputs.get(_SOURCE, "").startswith("1:")


def is_same_earlier_demo(stored: Recipe, wanted: Recipe) -> bool:
    """Whether the same command made it, so that running it again must lose nothing."""
    size = wanted.inputs.get(_SOURCE, "").partition(":")[2]
    return stored.inputs == {_SOURCE: f"1:{size}"} and stored.settings == wanted.settings
