"""The arrays of the grey-box model, which `eida.dynamics.grey_box` simulates."""

from dataclasses import dataclass, fields

from eida.calibration.parameters import SIMPLE_ROW_COUNT
from eida.calibration.steady_state import predict_twists
from eida.geometry import Array
from eida.platforms import Platform


@dataclass(frozen=True)
class CalibratedModel:
    """Variant 0 is the best estimate, and the others are posterior samples.

    Attributes:
        parameters: One row for each of `GREY_BOX_PARAMETER_NAMES`, (row_count, variant_count).
        centres, widths: Of the radial basis functions, (basis_count, 5) and (5,).
        weights: From the residual's features to its outputs, (variant_count, feature_count, 6).
        odometry_scales: Each variant's odometry scale error, (variant_count, 3).
        output_std: The standard deviation of the unexplained outputs, (6,).
    """

    platform: Platform
    parameters: Array
    centres: Array
    widths: Array
    weights: Array
    odometry_scales: Array
    output_std: Array

    def get_arrays(self) -> dict[str, Array]:
        return {field.name: getattr(self, field.name) for field in fields(self)[1:]}

    def predict(self, commands: Array) -> Array:
        """Return the steady-state twists, (..., 3), of the mean gains and limits, without the residual."""
        return predict_twists(self.parameters[:SIMPLE_ROW_COUNT].mean(axis=1, keepdims=True), commands)
