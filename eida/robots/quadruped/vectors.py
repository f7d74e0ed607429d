"""Three-vectors as tuples, which numba keeps in registers. A matrix is a tuple of its columns."""

import math

from eida.compute.kernels import kernel
from eida.geometry import Array
from eida.robots.quadruped.body import Vector

Matrix = tuple[Vector, Vector, Vector]


@kernel
def read_vector(values: Array, start: int) -> Vector:
    return values[start], values[start + 1], values[start + 2]


@kernel
def add_scaled(a: Vector, b: Vector, scale: float = 1.0) -> Vector:
    """Return `a + scale · b`."""
    return a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2]


@kernel
def scale_vector(a: Vector, scale: float) -> Vector:
    return scale * a[0], scale * a[1], scale * a[2]


@kernel
def multiply_elementwise(a: Vector, b: Vector) -> Vector:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@kernel
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel
def clamp_symmetric(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@kernel
def clip_norm(a: Vector, limit: float) -> Vector:
    return scale_vector(a, limit / max(math.sqrt(dot(a, a)), limit))


@kernel
def rotate_about_z(a: Vector, yaw: float) -> Vector:
    cos, sin = math.cos(yaw), math.sin(yaw)
    return cos * a[0] - sin * a[1], sin * a[0] + cos * a[1], a[2]


@kernel
def multiply_matrix_vector(matrix: Matrix, a: Vector) -> Vector:
    return add_scaled(add_scaled(scale_vector(matrix[0], a[0]), matrix[1], a[1]), matrix[2], a[2])


@kernel
def multiply_transpose_vector(matrix: Matrix, a: Vector) -> Vector:
    return dot(matrix[0], a), dot(matrix[1], a), dot(matrix[2], a)


@kernel
def solve_linear_system(matrix: Matrix, b: Vector) -> Vector:
    """Return `matrix⁻¹ b`, damped so that it tends to zero as the matrix becomes singular."""
    adjugate = cross(matrix[1], matrix[2]), cross(matrix[2], matrix[0]), cross(matrix[0], matrix[1])
    determinant = dot(matrix[0], adjugate[0])
    return scale_vector(multiply_transpose_vector(adjugate, b), determinant / (determinant**2 + 1e-7))


@kernel
def compute_rotation_matrix(w: float, x: float, y: float, z: float) -> Matrix:
    """Return the body's axes in the world frame, from a unit quaternion."""
    return (
        (1 - 2 * (y * y + z * z), 2 * (x * y + w * z), 2 * (x * z - w * y)),
        (2 * (x * y - w * z), 1 - 2 * (x * x + z * z), 2 * (y * z + w * x)),
        (2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)),
    )
