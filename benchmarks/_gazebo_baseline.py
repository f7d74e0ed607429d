"""The baseline of `gazebo_throughput`: a worker that only turns the Jackal's wheels. Runs in Gazebo's own Python."""

import tempfile
import time

import gz.math  # noqa: F401  (gz.sim needs its types)
from gz.sim import Joint, Model, TestFixture, World, world_entity


class Worker:
    def measure_wall_time(self, sdf: str, step_count: int) -> dict[str, float]:
        wheels = []

        def turn_wheels(_info, ecm) -> None:
            if not wheels:
                jackal = Model(World(world_entity(ecm)).model_by_name(ecm, "jackal"))
                wheels.extend(map(Joint, jackal.joints(ecm)))
            for wheel in wheels:
                wheel.set_velocity(ecm, [3.0])

        with tempfile.NamedTemporaryFile("w", suffix=".sdf") as file:
            file.write(sdf)
            file.flush()
            fixture = TestFixture(file.name)
        fixture.on_pre_update(turn_wheels)
        fixture.finalize()
        fixture.server().run(True, 1, False)
        started = time.perf_counter()
        fixture.server().run(True, step_count, False)
        return {"wall_s": time.perf_counter() - started}
