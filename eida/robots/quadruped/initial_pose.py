"""The initial state of a quadruped: at rest on the terrain, with each foot on a tread."""

import numpy as np
from scipy.spatial.transform import Rotation

from eida.geometry import Array
from eida.robots.quadruped.balance import compute_hip_position, compute_target_posture
from eida.robots.quadruped.body import LEG_SIGNS
from eida.robots.quadruped.footholds import compute_stance_offset, project_onto_tread, select_foothold_level
from eida.robots.quadruped.kinematics import solve_inverse_kinematics
from eida.robots.quadruped.lumped_model import LumpedModel
from eida.robots.quadruped.terrain import StairTerrain, get_terrain_level
from eida.robots.quadruped.vectors import add_scaled, multiply_transpose_vector


def compute_standing_qpos(body: LumpedModel, terrain: StairTerrain, pose: Array) -> Array:
    """Return `QuadrupedState.qpos` of one robot that stands at `pose`, `(x, y, yaw)`, (19,)."""
    x, y, yaw = map(float, pose)
    posture = compute_target_posture(body, terrain, (x, y, 0.0), yaw)
    angles = []
    for leg, (_, left) in enumerate(LEG_SIGNS):
        target = add_scaled(posture.position, compute_stance_offset(body, yaw, leg))
        level = select_foothold_level(
            body, terrain, target, (posture, posture), leg, get_terrain_level(terrain, target[0])
        )
        from_hip = add_scaled(
            project_onto_tread(body, terrain, level, target), compute_hip_position(body, posture, leg), -1.0
        )
        angles.append(
            solve_inverse_kinematics(body.foot_chain, left, multiply_transpose_vector(posture.axes, from_hip))
        )
    quaternion = np.roll(Rotation.from_matrix(np.transpose(posture.axes)).as_quat(), 1)
    return np.concatenate([posture.position, quaternion, *angles])
