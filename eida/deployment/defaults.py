"""The defaults of `eida drive`, in a module without imports so that `--help` stays fast."""

SPEED_CAP, STOP_DISTANCE_M, GOAL_TOLERANCE_M = 0.5, 0.03, 0.25
