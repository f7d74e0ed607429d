"""Time calibration on one core: against its 0.3 s hold, a plain torch rollout and the `particles` library.

`OMP_NUM_THREADS=1 python -m benchmarks.calibration [PART...]`. Times are processor time.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import numpy as np
import torch

from benchmarks.timing import measure_seconds_per_call
from eida.calibration import parameters as layout
from eida.calibration.baselines.information_gain import compute_information_gain
from eida.calibration.belief import PARTICLE_COUNT, Belief
from eida.calibration.estimators.tempered_smc import TemperedPosterior
from eida.calibration.loop import run_sessions
from eida.calibration.measurements import WINDOW_STEPS, Measurements
from eida.calibration.methods import METHODS
from eida.calibration.prior import build_heavy_tailed_prior, build_published_prior
from eida.calibration.probes import selectors
from eida.calibration.probes.command_distribution import compute_command_fractions
from eida.calibration.probes.probe_set import ProbeSet, build_probe_set
from eida.calibration.rollout import STEP_S
from eida.calibration.session import Session
from eida.geometry import Array
from eida.platforms import load_platform
from eida.robots.interface import TICK_S, VelocityInterfaceWrapper, sample_interface
from eida.robots.model import ModelRobot
from eida.robots.mujoco import MujocoRobot

B2 = load_platform("b2")
TICKS_PER_STEP = round(STEP_S / TICK_S)
DATASET_COUNT = 8


def measure_update_latency() -> None:
    print("Slowest update and selection, of 4 sessions each:")
    interfaces = [sample_interface(B2, np.random.default_rng(seed)) for seed in range(4)]
    model_robot, quadruped = (
        ModelRobot(B2, interfaces, True),
        VelocityInterfaceWrapper(MujocoRobot(B2, 4), interfaces, True),
    )
    for name, robot, method in (
        ("model", model_robot, "default"),
        ("model", model_robot, "published"),
        ("mujoco", quadruped, "default"),
    ):
        for seconds in (5, 240):  # The first run loads the kernels.
            rngs = np.random.default_rng(0).spawn(robot.n)
            sessions = [Session(B2, METHODS[method], rng, seconds, obey_stop=False) for rng in rngs]
            for _ in run_sessions(robot, sessions, seed=0):
                pass
        times_s, elapsed_ms = np.array(
            [(point.time_s, 1e3 * point.compute_s) for session in sessions for point in session.history]
        ).T
        print(
            f"  {name}, {method}: {elapsed_ms[times_s < 20].max():.0f} ms in the first 20 s, "
            f"{elapsed_ms[times_s > 220].max():.0f} ms in the last, {elapsed_ms.max():.0f} ms in all"
        )


def compute_baseline_information_gains(belief: Belief, probes: ProbeSet) -> Array:
    """Roll out every particle through every probe, one 10 ms tick at a time, in batched torch."""
    particles = torch.tensor(layout.in_si_units(belief.particles), dtype=torch.float32)
    gains, (speed_limit, yaw_rate_limit, delay_s, lag_s) = particles[:3], particles[3:]
    blend, delay_ticks, delay_fraction = (
        1 - torch.exp(-TICK_S / lag_s),
        (delay_s / TICK_S).long(),
        delay_s / TICK_S % 1,
    )
    window_ticks, gains_by_hold = WINDOW_STEPS * TICKS_PER_STEP, []
    for commands, precisions in zip(probes.commands, probes.precisions, strict=True):
        ticks = (
            torch.tensor(commands, dtype=torch.float32).flatten(0, 1).repeat_interleave(TICKS_PER_STEP, 1).mT
        )
        windows, padding_ticks = ticks.shape[-1] // window_ticks, int(delay_ticks.max()) + 1
        ticks = torch.nn.functional.pad(ticks, (padding_ticks, 0))
        twist, means = (
            torch.zeros(len(ticks), 3, PARTICLE_COUNT),
            torch.zeros(len(ticks), windows, 3, PARTICLE_COUNT),
        )
        for tick in range(windows * window_ticks):
            targets = gains * torch.lerp(
                ticks[..., padding_ticks + tick - delay_ticks],
                ticks[..., padding_ticks + tick - delay_ticks - 1],
                delay_fraction,
            )
            targets[:, :2] *= (speed_limit / torch.hypot(targets[:, 0], targets[:, 1])).clamp(max=1)[:, None]
            targets[:, 2].clamp_(-yaw_rate_limit, yaw_rate_limit)
            twist.lerp_(targets, blend)
            if (tick + 1) % TICKS_PER_STEP == 0:
                means[:, tick // window_ticks] += twist / WINDOW_STEPS
        scaled_precisions = torch.tensor(precisions[:, :, :windows], dtype=torch.float32).reshape(
            len(ticks), -1
        )
        gains_by_hold.append(
            compute_information_gain(
                means.flatten(1, 2), torch.tensor(belief.weights).float(), scaled_precisions
            )
        )
    return torch.stack(gains_by_hold, dim=1).numpy().ravel()


def compare_with_torch() -> None:
    rng, probes = np.random.default_rng(0), build_probe_set(B2)
    belief, safe = (
        Belief.from_particles(build_published_prior(B2).sample(PARTICLE_COUNT, rng)),
        np.ones(len(probes.planned_measurements), bool),
    )
    config = selectors.SelectorConfig(rng, compute_command_fractions(probes))
    implementations = {
        "plain": lambda: (
            compute_baseline_information_gains(belief, probes) / (probes.cost_m + selectors.COST_OFFSET_M)
        )
    }
    for name in ("published", "default"):
        implementations[name] = partial(
            METHODS[name].selector(config), belief, build_probe_set(B2, METHODS[name].probe_shape), safe
        )
    seconds = measure_seconds_per_call(implementations, round_s=0.3, clock=time.process_time)
    print(f"Selection, against a plain torch rollout of {PARTICLE_COUNT} × {len(safe)}:")
    for name, elapsed_s in seconds.items():
        print(f"  {name}: {1e3 * elapsed_s:.1f} ms, {seconds['plain'] / elapsed_s:.0f} times the plain speed")
    difference = np.abs(implementations["published"]() / implementations["plain"]() - 1).max()
    print(f"  published and plain scores differ by at most {difference:.2%}")


def simulate_probes(seed: int, count: int) -> list[Measurements]:
    """Return the measurements of `count` random probes on one model robot."""
    rng, probes = np.random.default_rng(seed), build_probe_set(B2)
    robot = ModelRobot(B2, [sample_interface(B2, rng)])
    robot.reset(np.zeros((1, 3)), seed)
    plans = [
        probes.planned_measurements[index].commands
        for index in rng.choice(len(probes.planned_measurements), count)
    ]
    twists = [
        np.array([robot.step(command[None], STEP_S).twist_body[0] for command in plan]) for plan in plans
    ]
    return [Measurements.from_steps(B2, plan, twist) for plan, twist in zip(plans, twists, strict=True)]


def fit_eida_posterior(data: list[Measurements], seed: int, count: int = PARTICLE_COUNT) -> Belief:
    posterior = TemperedPosterior(build_heavy_tailed_prior(B2), np.random.default_rng(seed), count)
    for segment in data:
        posterior.update(segment)
    return posterior.belief


def fit_library_posterior(
    data: list[Measurements], seed: int, count: int, chain_length: int, independent: bool
) -> Belief:
    """Run waste-free IBIS with eida's prior and compiled likelihood, so that only the samplers differ.

    Each probe's likelihood is split into three equal factors, because IBIS cannot temper a single observation.
    """
    import particles
    from particles import smc_samplers

    prior, parts, fields = (
        build_heavy_tailed_prior(B2),
        3,
        np.dtype([(name, float) for name in layout.PARAMETER_NAMES]),
    )
    cumulative = [Measurements.create_empty()]
    for segment in data:
        cumulative.append(cumulative[-1].concatenate_with(segment))

    def stack_parameters(theta: Array) -> Array:
        return np.array([theta[name] for name in layout.PARAMETER_NAMES])

    class Prior:
        def rvs(self, size: int) -> Array:
            return prior.sample(size, np.random.default_rng(seed)).T.copy().view(fields)[:, 0]

        def logpdf(self, theta: Array) -> Array:
            return prior.compute_log_density(stack_parameters(theta))

    class Model(smc_samplers.StaticModel):
        def logpyt(self, theta: Array, t: int) -> Array:
            recent = cumulative[t // parts].get_warm_up_segment(40).concatenate_with(data[t // parts])
            return recent.compute_log_likelihood(recent.predict_means(stack_parameters(theta))) / parts

        def loglik(self, theta: Array, t: int) -> Array:
            if t < 0:
                return np.zeros(len(theta))
            newest = data[t // parts]
            tempered = cumulative[t // parts].concatenate_with(
                replace(newest, precisions=newest.precisions * (t % parts + 1) / parts)
            )
            return tempered.compute_log_likelihood(tempered.predict_means(stack_parameters(theta)))

    np.random.seed(seed)  # noqa: NPY002 (the library draws from NumPy's global state)
    step = smc_samplers.ArrayIndependentMetropolis() if independent else smc_samplers.ArrayRandomWalk()
    move = smc_samplers.MCMCSequenceWF(step, chain_length)
    sampler = smc_samplers.IBIS(Model(range(parts * len(data)), Prior()), len_chain=chain_length, move=move)
    run = particles.SMC(fk=sampler, N=count)
    run.run()
    return Belief(stack_parameters(run.X.theta), run.W)


def compare_with_particles() -> None:
    if not find_spec("particles"):
        print("Update: skipped. It needs `pip install --no-deps particles joblib`.")
        return
    datasets = [simulate_probes(seed, count=15) for seed in range(DATASET_COUNT)]
    references = [fit_eida_posterior(data, seed=99, count=10_000) for data in datasets]

    def report_fit(name: str, fit: Callable[[list[Measurements], int], Belief]) -> None:
        errors, elapsed_s = [], 0.0
        for seed, (data, reference) in enumerate(zip(datasets, references, strict=True)):
            start_s = time.process_time()
            try:
                estimate = fit(data, seed).estimate
            except np.linalg.LinAlgError:
                estimate = np.full_like(reference.estimate, np.inf)
            elapsed_s += time.process_time() - start_s
            posterior_std = np.sqrt(np.diag(np.cov(reference.particles, aweights=reference.weights)))
            errors.append(np.sqrt(np.mean(((estimate - reference.estimate)[:, 0] / posterior_std) ** 2)))
        print(
            f"  {name}: {1e3 * elapsed_s / DATASET_COUNT:.0f} ms, "
            f"error {np.median(errors):.3f} (worst {max(errors):.3f})",
            flush=True,
        )

    print("Update, 15 probes. The error is the mean's, in posterior deviations, against 10,000 particles.")
    fit_library_posterior(datasets[0][:1], 0, 64, 5, False)
    report_fit("eida", fit_eida_posterior)
    for independent, count, chain_length in [
        (False, 50, 20),
        (False, 100, 40),
        (False, 200, 40),
        (True, 200, 5),
        (True, 400, 5),
        (True, 800, 5),
    ]:
        name = f"particles, {'independent' if independent else 'random walk'}, {count} × {chain_length}"
        report_fit(
            name,
            partial(fit_library_posterior, count=count, chain_length=chain_length, independent=independent),
        )


def measure_peak_memory() -> None:
    # The child reports its own peak: its parent's figure for it would count this process's pages too.
    script = "import eida.cli; eida.cli.app(standalone_mode=False); print(open('/proc/self/status').read())"
    for method in ("default", "published"):
        with tempfile.TemporaryDirectory() as output_directory:
            arguments = [
                "calibrate",
                "--platform",
                "b2",
                "--robot",
                "model",
                "--selector",
                method,
                "--out",
                output_directory,
            ]
            status = subprocess.run(
                [sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True
            )
        print(
            f"Peak memory of one {method} calibration: {int(status.stdout.split('VmHWM:')[1].split()[0]) / 1024:.0f} MB"
        )


if __name__ == "__main__":
    torch.set_num_threads(1)
    parts = {
        "within_the_hold": measure_update_latency,
        "against_plain_torch": compare_with_torch,
        "against_particles": compare_with_particles,
        "memory": measure_peak_memory,
    }
    for part, run_part in parts.items():
        if part in sys.argv[1:] or not sys.argv[1:]:
            run_part()
