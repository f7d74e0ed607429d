"""The transform functions that bags and live ROS have in common, against SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

from eida.transforms import IDENTITY_POSE, TransformEdge, TransformTree, compute_quaternion_yaw

ROTATIONS = Rotation.from_euler("ZYX", [[0.3, 0.2, -0.4], [-2.9, 0, 0], [1.7, -0.5, 3.0]])


@pytest.mark.parametrize("convert", [np.asarray, pd.Series], ids=["array", "table column"])
def test_quaternion_yaw_of_columns_matches_scalars_and_ignores_scale(convert):
    quaternions = 2 * ROTATIONS.as_quat()
    expected = ROTATIONS.as_euler("ZYX")[:, 0]
    np.testing.assert_allclose(compute_quaternion_yaw(*map(convert, quaternions.T)), expected)
    np.testing.assert_allclose([compute_quaternion_yaw(*row) for row in quaternions], expected)


def test_unset_quaternion_in_an_array_gives_nan():
    assert np.isnan(compute_quaternion_yaw(*np.zeros((4, 1)))).all()


def test_common_ancestor_is_the_lowest_and_none_across_trees():
    tree = TransformTree()
    for parent, child in (("odom", "base"), ("base", "laser"), ("base", "imu"), ("world", "marker")):
        tree.add_edge(TransformEdge(parent, child, IDENTITY_POSE, None))
    assert tree.find_common_ancestor("laser", "imu") == "base"
    assert tree.find_common_ancestor("laser", "marker") is None
