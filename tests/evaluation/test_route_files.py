import numpy as np
import pytest

from eida.errors import EidaError
from eida.evaluation.routes.files import read_obstacle_tracks, read_routes

ROUTES_HEADER = "start_x,start_y,start_yaw,goal_x,goal_y\n"
TRACKS_HEADER = "route,obstacle,t,x,y,radius\n"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (ROUTES_HEADER + "1.5,-2,0.25,8,3\n", "utf-8-sig"),
        (
            "Second floor\r\n\r\nName;Goal X;Goal Y;Start X;Start Y;Start Yaw\r\n;;;;;\r\nCafé;8;3;1,5;-2;0,25\r\n",
            "cp1252",
        ),
        ("start_x (m)\tstart_y (m)\tstart_yaw [rad]\tgoal_x\tgoal_y\n1.5\t−2\t2.5e-1\t8\t3\n", "utf-16"),
        ("# start_x start_y start_yaw goal_x goal_y\n1.5 -2 0.25 8 3", "ascii"),
    ],
)
def test_routes_are_read_as_spreadsheets_save_them(tmp_path, text, encoding):
    (path := tmp_path / "routes.csv").write_bytes(text.encode(encoding))
    assert read_routes(path).to_numpy().tolist() == [[1.5, -2, 0.25, 8, 3]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no column start_x"),
        (ROUTES_HEADER, "no data rows"),
        (ROUTES_HEADER.replace("yaw", "yaw (deg)") + "1,1,2,4,4", "no column start_yaw"),
        (ROUTES_HEADER + "1,1,0,4,4\n1,1,90,4,4", "start_yaw is 90 in data row 2"),
        (ROUTES_HEADER + "1,1,0,,4", "goal_x is empty in data row 1"),
        (ROUTES_HEADER + "1,north,0,4,4", "start_y is 'north' in data row 1"),
        (ROUTES_HEADER + 1001 * "1,1,0,4,4\n", "1,001 routes is past the limit"),
    ],
    ids=range(7),
)
def test_invalid_routes_name_the_row_and_the_value(tmp_path, text, message):
    (path := tmp_path / "routes.csv").write_text(text)
    with pytest.raises(EidaError, match=f"routes.csv: {message}"):
        read_routes(path)


def test_tracks_are_split_by_route_in_any_row_order(tmp_path):
    rows = "2,cart,4,8,0,0.5\n0,cart,0,1,1,0.2\n2,cart,0,0,0,0.5\n0,cart,2,1,3,0.2\n2,cart,0,0,0,0.5\n"
    (path := tmp_path / "tracks.csv").write_text(TRACKS_HEADER + rows)
    first, second, third = read_obstacle_tracks(path, 3)
    assert second is None
    np.testing.assert_allclose(
        [first.interpolate_discs(1), third.interpolate_discs(1)], [[[1, 2, 0.2]], [[2, 0, 0.5]]]
    )


def test_tracks_without_a_route_column_apply_to_every_route(tmp_path):
    (path := tmp_path / "tracks.csv").write_text("obstacle,t,x,y,radius\n7,0,0,0,0.3\n7,2,2,0,0.3\n")
    assert [tracks.interpolate_discs(1).tolist() for tracks in read_obstacle_tracks(path, 2)] == [
        [[1, 0, 0.3]]
    ] * 2


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2,0,1,0,0,0.3", "route is 2 in data row 2. .* from 0 to 1"),
        ("0.5,0,1,0,0,0.3", "route is 0.5 in data row 2"),
        ("0,0,1,0,0,-0.3", "radius is -0.3 in data row 2"),
        ("0,0,1,inf,0,0.3", "x is inf in data row 2"),
        ("0,,1,0,0,0.3", "obstacle is empty in data row 2"),
        ("0,0,0,5,0,0.3", "t is 0 in data row 2"),
        ("1,0,1800000000,5,0,0.3", "t starts at 1800000000"),
    ],
)
def test_invalid_tracks_name_the_row_and_the_value(tmp_path, row, message):
    (path := tmp_path / "tracks.csv").write_text(f"{TRACKS_HEADER}0,0,0,0,0,0.3\n{row}\n")
    with pytest.raises(EidaError, match=f"tracks.csv: {message}"):
        read_obstacle_tracks(path, 2)
