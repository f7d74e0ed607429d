import numpy as np
import pandas as pd
import pytest

from eida.errors import EidaError
from eida.recordings.logs import read_logs
from eida.recordings.tables import read_table

CLEAN = """t,cmd_vx,cmd_wz,vx,wz,x,y,yaw
0.0,0.5,0.25,0.0,0.0,0.0,0.0,0.0
0.5,0.5,-0.25,0.4,0.2,0.2,0.0,0.0
1.0,0.0,0.0,0.5,-0.1,0.45,0.0,0.0
"""
HEADER, *ROWS = CLEAN.splitlines()


@pytest.fixture
def read_csv_text(tmp_path):
    def read_text(text):
        (file := tmp_path / "log.csv").write_bytes(text.encode())
        return read_logs([file])

    return read_text


def test_clean_table_is_read_exactly(read_csv_text):
    table = read_csv_text(CLEAN).table
    assert table.iloc[1].tolist() == [
        0.5,
        0.5,
        0,
        -0.25,
        0.4,
        0,
        0.2,
        0.2,
        0,
        0,
        "0:0",
        "excitation",
        False,
        False,
    ]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(
            HEADER, "Time (s),Cmd Vx (m/s),Cmd Wz (rad/s),Vx (m/s),Wz (rad/s),X (m),Y (m),Yaw (rad)"
        ),
        CLEAN.replace(HEADER, "stamp,v_cmd,omega_cmd,odom_v,odom_omega,pos_x,pos_y,theta"),
        CLEAN.replace(
            HEADER, "time,cmd_linear_x,cmd_angular_z,linear_x,angular_z,position.x,position.y,heading"
        ),
        CLEAN.replace(HEADER, "# sec,targetSpeed,targetYawRate,velX,yawRate,px,py,psi"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "  "),
        CLEAN.replace(",", " , "),
        CLEAN.upper(),
        "\n".join([HEADER, "s,m/s,rad/s,m/s,rad/s,m,m,-", *ROWS, "Total,1,0,0.9,0.1,0.65,0,0"]),
        "\n".join([HEADER, "s,,,,,mm,,", *ROWS]).replace(",0.2,0.0,", ",200,0.0,").replace("0.45", "450"),
        "\n".join([HEADER, *(f"10:00:0{row}" for row in ROWS)]),
        "\n".join([HEADER, *(f"4 Jan 2027 10:00:0{row}" for row in ROWS)]),
        CLEAN.replace("\n0.0,", "\n1/2/2027 11:59:59.5 PM,")
        .replace("\n0.5,", "\n1/3/2027 12:00:00 AM,")
        .replace("\n1.0,", "\n1/3/2027 12:00:00.5 AM,"),
        CLEAN.replace("-0.25", "(0.25)").replace("-0.1", "0.1-"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n,,,,,,,\n"),
        "\ufeff" + CLEAN,
        "Run 3, in the hall\n\n" + CLEAN,
        "Speeds against cmd_vx\n" + CLEAN,
        "\n".join([HEADER, *reversed(ROWS)]),
        "\n".join([HEADER, ROWS[0], HEADER, *ROWS[1:]]),
        "\n".join([HEADER, *(f"2027-01-04 10:00:0{row}" for row in ROWS)]),
    ],
)
def test_formatting_variants_match_clean_table(read_csv_text, text):
    table = read_csv_text(text).table
    pd.testing.assert_frame_equal(table.assign(t=table["t"] - table["t"][0]), read_csv_text(CLEAN).table)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("a,b\n1,2", "no header"),
        (HEADER, "no rows"),
        (CLEAN.replace(",vx,wz,x,y,yaw", ",a,b,x,y,c"), "no column yaw"),
        (CLEAN.replace("cmd_", "sent "), "no column contains a command"),
        (
            CLEAN.replace(",x,y,", ",left_x,front_x,").replace(",vx,", ",rear_x,"),
            "could be x: rear_x, front_x",
        ),
        (CLEAN.replace(",y,", ",X,"), "more than one column is called x"),
        (CLEAN.replace("0.45", "far"), "x is 'far' in data row 3"),
        (CLEAN + ROWS[1], "runs backwards in data row 4"),
        (CLEAN + "1.5,0,0,0,0,0,45,0,0", "Expected 8 fields"),
        ("\n".join([HEADER, *(f"{row},7" for row in ROWS)]), "more cells"),
        ("\n".join([HEADER, *(f"31/31/2027 10:00:0{row}" for row in ROWS)]), "must be seconds"),
    ],
)
def test_invalid_table_is_rejected_with_cause(read_csv_text, text, cause):
    with pytest.raises(EidaError, match=cause):
        read_csv_text(text)


def test_missing_twist_is_derived_from_poses_with_note(read_csv_text):
    recording = read_csv_text(CLEAN.replace(",vx,wz,", ",a,b,"))
    np.testing.assert_allclose(recording.table["vx"], [0, 0.4, 0.5])
    assert "differenced poses" in recording.notes[0]


def test_saved_recording_round_trips_and_files_get_distinct_groups(read_csv_text, tmp_path):
    recording = read_csv_text(CLEAN)
    recording.save(tmp_path / "run/recording.parquet")
    pd.testing.assert_frame_equal(
        read_table(tmp_path / "run/recording.parquet").table, recording.table, atol=1e-6
    )
    assert read_logs([tmp_path / "run", tmp_path / "log.csv"]).table["group"].nunique() == 2
