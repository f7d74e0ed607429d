import pytest

import eida
from eida.policy.recipes import Recipe
from eida.workflows.evaluation_worlds import WorldRequest
from tests.worlds.map_builder import build_two_rooms, write_map

ROUTES_HEADER = "start_x,start_y,start_yaw,goal_x,goal_y\n"


@pytest.fixture
def map_file(tmp_path):
    return write_map(tmp_path, build_two_rooms())


def load_worlds(platform, speed_limit=None, seed=0, **arguments):
    defaults = dict.fromkeys(WorldRequest.__dataclass_fields__) | {"prior_map": True}
    return WorldRequest(**defaults | arguments).load_worlds(platform, speed_limit, seed)


def test_sampled_routes_share_the_grid_and_depend_on_the_seed(jackal, map_file):
    first, longer, reseeded = (
        load_worlds(jackal, seed=seed, map_file=map_file, route_count=route_count).worlds
        for seed, route_count in [(0, 2), (0, 3), (1, 2)]
    )
    assert first[0].grid is first[1].grid is first[1].prior_map
    assert first[1].goal.tolist() == longer[1].goal.tolist() != reseeded[1].goal.tolist()


@pytest.mark.parametrize(
    ("arguments", "expected_s"),
    [
        ({}, 76),
        ({"speed_limit": 0.5}, 92),
        ({"speed_limit": 9}, 68),
        ({"prior_map": False}, 152),
        ({"time_limit_s": 7}, 7),
    ],
)
def test_time_limit_grows_with_the_travel_time(jackal, map_file, arguments, expected_s):
    (routes_file := map_file.with_name("routes.csv")).write_text(ROUTES_HEADER + "2,2,0,2,6\n")
    [world] = load_worlds(jackal, map_file=map_file, routes_file=routes_file, **arguments).worlds
    assert world.time_limit_s == pytest.approx(expected_s, abs=0.3) and world.goal_tolerance_m == 0.25
    assert (world.prior_map is None) == ("prior_map" in arguments)


def test_each_option_changes_the_settings_and_none_is_added_by_default(jackal, map_file):
    assert set(load_worlds(jackal, worlds="tight:0").settings) == {"worlds", "world_contents"}
    (tracks_file := map_file.with_name("tracks.csv")).write_text("obstacle,t,x,y,radius\n0,0,1,1,0.2\n")
    variants = [{}, {"prior_map": False}, {"people_count": 1}, {"box_count": 1}, {"goal_tolerance_m": 0.5}]
    variants += [{"time_limit_s": 9}, {"obstacle_tracks_file": tracks_file}]
    settings = {
        repr(load_worlds(jackal, map_file=map_file, route_count=1, **variant).settings)
        for variant in variants
    }
    assert len(settings) == len(variants)


def test_trials_on_a_map_end_at_the_goal_a_tracked_disc_and_the_time_limit(steady, map_file, tmp_path):
    (tmp_path / "routes.csv").write_text(ROUTES_HEADER + "1,2,0,3,2\n1,2,0,3,2\n1,1,1.5708,1,7\n")
    (tmp_path / "tracks.csv").write_text("route,obstacle,t,x,y,radius\n1,0,0,2,2,0.3\n1,0,60,2,2,0.3\n")
    result = eida.evaluate_navigator(
        lambda: steady(0.5),
        "model",
        map_file=map_file,
        routes_file=tmp_path / "routes.csv",
        obstacle_tracks_file=tmp_path / "tracks.csv",
        goal_tolerance_m=0.5,
        time_limit_s=7,
        trial_count=1,
        worker_count=1,
    )
    assert result.trials["outcome"].tolist() == ["success", "collision", "timeout"]
    assert result.paths.groupby("world")["x"].last()["route-0"] == pytest.approx(2.5, abs=0.1)


def test_training_on_a_map_gives_another_policy_and_needs_buildings_in_the_recipe(map_file):
    recipe = Recipe(transitions=1280, robots=32, random_transitions=0, task={"episode_s": 1})
    plain, mapped = (
        eida.train_policy("jackal", "nominal", recipe=recipe, map_file=file).policy
        for file in (None, map_file)
    )
    assert not plain.actor.flat_parameters.equal(mapped.actor.flat_parameters)
    with pytest.raises(eida.EidaError, match="building_fraction is 0"):
        eida.train_policy("jackal", "nominal", recipe="static", map_file=map_file)
