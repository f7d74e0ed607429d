import functools
import hashlib
import http.server
import threading

import numpy as np
import pytest

from eida.errors import EidaError
from eida.evaluation.world_selection import load_worlds
from eida.navigation.costmap import Costmap
from eida.navigation.planner import plan_free_path
from eida.navigation.trial import compute_optimal_time_s
from eida.platforms.platform import PlannerSettings
from eida.worlds import barn
from eida.worlds.generate import WorldPurpose, generate_world

CYLINDER = """<model name='c'><pose>{} 6 0 0 0 0</pose><link><collision><geometry>
<cylinder><radius>0.075</radius></cylinder></geometry></collision></link></model>"""
WORLD = f"<sdf><world>{CYLINDER.format(-1)}{CYLINDER.format(-2)}<state>{CYLINDER.format(-1)}</state></world></sdf>"


@pytest.fixture
def barn_directory(tmp_path):
    (directory := tmp_path / "worlds/BARN").joinpath("path_files").mkdir(parents=True)
    (directory / "world_7.world").write_text(WORLD)
    np.save(directory / "path_files/path_7.npy", np.array([[15.5, 0], [15.5, 29]]))
    return directory


@pytest.fixture
def barn_server(barn_directory, tmp_path, monkeypatch):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=barn_directory)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(barn, "SOURCE_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(barn, "user_cache_path", lambda name: tmp_path / "cache")
        monkeypatch.delenv("EIDA_BARN_DIR", raising=False)
        monkeypatch.setenv("ROS_PACKAGE_PATH", "")
        yield server
        server.shutdown()


@pytest.mark.parametrize("radius", [0.1, 0.18, 0.265, 0.4])
def test_generated_worlds_have_navfn_path(jackal, radius):
    platform = jackal.model_copy(
        update={"planner": PlannerSettings(inscribed_radius=radius, inflation_radius=radius + 0.04)}
    )
    for number in range(40):
        world = generate_world(platform, WorldPurpose.TRAINING, number)
        assert (
            plan_free_path(Costmap.from_world(platform.planner, world), world.start[:2], world.goal)
            is not None
        )


def test_generated_worlds_are_deterministic_and_disjoint_by_purpose(jackal):
    def generate_layouts(purpose):
        return {generate_world(jackal, purpose, number).centres.tobytes() for number in range(20)}

    assert generate_layouts(WorldPurpose.TRAINING) == generate_layouts(WorldPurpose.TRAINING)
    assert len(set().union(*map(generate_layouts, WorldPurpose))) == 20 * len(WorldPurpose)


@pytest.mark.parametrize(
    ("number", "cylinder_count", "optimal_s"),
    [(0, 209, 6.7961), (3, 200, 5.9755), (150, 292, 5.4494), (297, 290, 6.0995)],
)
def test_barn_worlds_have_official_optimal_times(reference, jackal, number, cylinder_count, optimal_s):
    reference("EIDA_BARN_DIR")
    world = barn.load_barn_world(number)
    assert len(world.centres) == cylinder_count
    assert compute_optimal_time_s(world, jackal) == pytest.approx(optimal_s, abs=1e-4)
    assert [
        hashlib.sha256(file.read_bytes()).hexdigest() for file in barn.fetch_barn_files(number)
    ] == barn._read_checksums(number)


def test_barn_worlds_load_from_ros_package(barn_directory, tmp_path, monkeypatch):
    (tmp_path / "package.xml").write_text("<package><name>jackal_helper</name></package>")
    monkeypatch.delenv("EIDA_BARN_DIR", raising=False)
    monkeypatch.setenv("ROS_PACKAGE_PATH", str(tmp_path))
    world = barn.load_barn_world(7)
    assert world.centres.tolist() == [[-1, 6], [-2, 6]]
    assert world.reference_length_m == pytest.approx(10)


def test_barn_download_is_verified_and_cached(barn_directory, barn_server, monkeypatch):
    with pytest.raises(EidaError, match="checksum"):
        barn.load_barn_world(7)
    served = [barn_directory / "world_7.world", barn_directory / "path_files/path_7.npy"]
    checksums = [hashlib.sha256(file.read_bytes()).hexdigest() for file in served]
    monkeypatch.setattr(barn, "_read_checksums", lambda number: checksums)
    assert len(barn.load_barn_world(7).centres) == 2
    served[0].unlink()
    assert len(barn.load_barn_world(7).centres) == 2
    with pytest.raises(EidaError, match=r"could not be downloaded.*EIDA_BARN_DIR"):
        barn.load_barn_world(8)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("world_7.world", WORLD[:150]),
        ("world_7.world", "<sdf><world/></sdf>"),
        ("world_7.world", WORLD.replace("cylinder>", "sphere>", 2)),
        ("world_7.world", WORLD.replace("-2 6", "nan 6")),
        ("path_files/path_7.npy", ""),
        ("path_files/path_7.npy", "text"),
    ],
)
def test_damaged_barn_file_is_named_in_error(barn_directory, monkeypatch, name, content):
    monkeypatch.setenv("EIDA_BARN_DIR", str(barn_directory))
    (barn_directory / name).write_text(content)
    with pytest.raises(EidaError, match=f"{name}: not a BARN"):
        barn.load_barn_world(7)


def test_world_selection_parses_ranges(jackal):
    assert [world.name for world in load_worlds("tight:0:6:3, 9,3", jackal)] == [
        "tight-0",
        "tight-3",
        "tight-9",
    ]


@pytest.mark.parametrize(
    "selection", ["", "5:5", "0:9:0", "a", "generated", "-3", "300", "generated:0:999999999"]
)
def test_world_selection_rejects_invalid_or_oversized_range(jackal, selection):
    with pytest.raises(EidaError, match="world"):
        load_worlds(selection, jackal)
