"""The catalogue as a table, with the methods that each model's structure allows."""

import jax
import numpy as np
import pandas as pd

from movezoo.binding.bind import bind
from movezoo.binding.placeholders import placeholder
from movezoo.catalogue import MODELS, Model, find_model
from movezoo.fitting.methods import methods_for


def list_models() -> pd.DataFrame:
    """The catalogue: each `model`, its `data`, `methods`, `options` and `description`.

    The methods are those that fit it with its default options, on regular data.
    """
    rows = [
        (m.name, m.reads, _methods(m), m.defaults, m.description) for m in map(find_model, MODELS)
    ]
    return pd.DataFrame(rows, columns=["model", "data", "methods", "options", "description"])


@jax.enable_x64()
def _methods(model: Model) -> list[str]:
    data = placeholder(model.reads, 1, np.full(99, 5.0))
    return methods_for(bind(model, data, {}).structure)
