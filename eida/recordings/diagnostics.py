"""The faults found in a log, and the notes that report how they were handled."""

from collections import Counter
from dataclasses import dataclass, field

# Each template takes the fault's total over all logs: seconds if its name ends in `_s`, otherwise a count.
_NOTE_TEMPLATES = {
    "skipped_files": "Skipped {:.0f} file(s) that contain no readable log.",
    "unstamped_rows": "Excluded {:.0f} row(s) without a timestamp.",
    "unreadable_messages": "Excluded {:.0f} message(s) without a finite value.",
    "time_not_in_seconds": "The time column is not in seconds, and was converted.",
    "simulated_time": "Header stamps advance at a different rate than the log time, as in simulation. The "
    "stamps' rate is used.",
    "lapsed_commands_s": "For {:.1f} s the last command was older than the command timeout, and is treated as zero.",
    "silent_commands_s": "The command stream paused for {:.1f} s without a zero command. Those intervals are "
    "excluded.",
    "held_poses": "{:.0f} poses repeat the previous one. The path is interpolated between pose updates.",
    "unmatched_scans": "Excluded {:.0f} scans that do not constrain the pose, as in a featureless corridor.",
    "gaps": "The log has {:.0f} time gap(s). It is split into segments there.",
    "yaw_in_degrees": "The heading is in degrees, and was converted to radians.",
    "yaw_clockwise": "The heading increases clockwise, judged by the path, and was negated.",
    "yaw_rate_in_degrees": "The yaw rate is in deg/s, and was converted to rad/s.",
    "world_frame_twist": "The velocity is in the world frame, judged by the pose, and was converted to the body "
    "frame.",
    "twist_spikes": "{:.0f} spike(s) in the velocity estimate, as caused by a heading wrap, were replaced by "
    "the running median.",
    "pose_jumps": "The pose jumps {:.0f} time(s). Those steps are excluded.",
    "stray_commands": "Excluded {:.0f} outlier command(s), far larger than the rest, and the motion after them.",
    "uncommanded_motion_s": "For {:.1f} s the robot moved with no logged command. Those intervals are excluded.",
    "blocked_reverse_s": "For {:.1f} s the robot was commanded to reverse and was blocked. Those intervals are "
    "excluded.",
    "ignored_commands_s": "For {:.1f} s the robot did not move under commands that it followed at other times. Those "
    "intervals are excluded.",
}


@dataclass
class LogDiagnostics:
    """Accumulates fault totals by name, and free-text notes, over all files that are read together."""

    fault_totals: dict[str, float] = field(default_factory=dict)
    note_counts: Counter[str] = field(default_factory=Counter)

    def count_fault(self, fault: str, amount: float = 1) -> None:
        if amount:
            self.fault_totals[fault] = round(self.fault_totals.get(fault, 0) + float(amount), 3)

    def add_note(self, text: str, fault: str | None = None) -> None:
        self.note_counts[text] += 1
        if fault:
            self.count_fault(fault)

    @property
    def notes(self) -> tuple[str, ...]:
        fault_notes = (
            text.format(self.fault_totals[name])
            for name, text in _NOTE_TEMPLATES.items()
            if name in self.fault_totals
        )
        return (*self.note_counts, *fault_notes)
