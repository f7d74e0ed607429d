"""Random numbers inside a kernel, for draws whose count varies: Lehmer's generator, with one state per robot."""

from eida.compute.kernels import portable
from eida.geometry import Array

_MODULUS, _MULTIPLIER = 2**31 - 1, 48_271


@portable
def seed_generator(generator: Array, uniform: float) -> None:
    """Set `generator`, an int64 array of shape (1,), from a number in [0, 1)."""
    generator[0] = (1 + int(float(uniform) * (_MODULUS - 2))) * _MULTIPLIER % _MODULUS


@portable
def sample_uniform(generator: Array, low: float, high: float) -> float:
    generator[0] = generator[0] * _MULTIPLIER % _MODULUS
    return low + (high - low) * generator[0] / _MODULUS


@portable
def sample_noise(generator: Array, std: float) -> float:
    """Sample a triangular distribution with zero mean, which is cheaper than a normal one."""
    return 2.449 * std * (sample_uniform(generator, 0.0, 1.0) - sample_uniform(generator, 0.0, 1.0))


@portable
def sample_event(generator: Array, probability: float) -> bool:
    return sample_uniform(generator, 0.0, 1.0) < probability
