"""The classical planners, by name."""

from collections.abc import Callable
from functools import partial

from eida.navigation.dwa.planner import DwaPlanner
from eida.navigation.eband.planner import EBandPlanner
from eida.navigation.move_base.state_machine import MoveBase
from eida.navigation.navigator import Navigator
from eida.platforms import Platform

PLANNERS: dict[str, Callable[[Platform], Navigator]] = {
    "dwa": partial(MoveBase, DwaPlanner),
    "eband": partial(MoveBase, EBandPlanner),
}
