"""Convert a caller's poses or twists to the (n, 3) array that a `Robot` works with."""

import numpy as np
from numpy.typing import ArrayLike

from eida.errors import EidaError
from eida.geometry import Array


def convert_to_batch(values: ArrayLike, robot_count: int, name: str) -> Array:
    """Return `values` as a float array, (robot_count, 3). A single row applies to every robot.

    Args:
        name: The caller's parameter, for the error message.
    """
    try:
        batch = np.asarray(values)
        if batch.dtype.kind != "f":  # float32 input keeps its precision.
            batch = batch.astype(float)
    except (TypeError, ValueError) as error:
        raise EidaError(f"{name} must be numbers of shape ({robot_count}, 3) or (3,): {error}") from error
    if batch.shape == (robot_count, 3):
        return batch
    if batch.shape not in ((3,), (1, 3)):
        raise EidaError(f"{name} has shape {batch.shape}. Give shape ({robot_count}, 3) or (3,).")
    return np.tile(batch, (robot_count, 1))
