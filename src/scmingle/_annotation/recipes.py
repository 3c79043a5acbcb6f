"""Recipe lookup by name. torch is imported only for the paper's recipe, or to validate a GPU device."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .default_recipe import run_default_recipe
from .inputs import AnnotationInput
from .predictions import Annotation

Recipe = Callable[[AnnotationInput, np.random.Generator], Annotation]


def get_recipe(name: str, device: str, n_jobs: int | None) -> Recipe:
    if name not in ("default", "paper"):
        raise ValueError(f"recipe must be 'default' or 'paper'; got {name!r}.")
    if name == "paper" or device not in ("auto", "cpu"):
        from .._backend.torch import resolve_device

        torch_device = resolve_device(device)
    if name == "default":
        return partial(run_default_recipe, n_jobs=n_jobs)
    from .paper.recipe import run_paper_recipe

    return partial(run_paper_recipe, device=torch_device, n_jobs=n_jobs)
