"""eida's DWA against the BARN challenge's log of ROS's: `python -m benchmarks.dwa_validation DIRECTORY LOG`.

DIRECTORY is the output of `eida evaluate dwa --worlds 0:300:6`, and LOG is the challenge's `res/dwa_out.txt`.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from eida.evaluation.trials import TRIALS_FILE
from eida.navigation.trial import compute_barn_score

SUCCESS_TOLERANCE, SCORE_TOLERANCE, MIN_RANK_CORRELATION = 0.07, 0.03, 0.6
OUTCOMES = ["success", "collision", "timeout"]
SAMPLE_COUNT = 1000


def read_trials(directory: Path) -> pd.DataFrame:
    trials = pd.read_csv(directory / TRIALS_FILE)
    return trials.assign(**{name: trials["outcome"] == name for name in OUTCOMES})


def read_log(path: Path, optimal_s: pd.Series) -> pd.DataFrame:
    """Read the log. Its last column uses an older score definition, so the scores are recomputed."""
    log = pd.read_csv(path, sep=r"\s+", names=["world", *OUTCOMES, "time_s", "old_score"])
    if set(log["world"]) != set(optimal_s.index):
        sys.exit(f"{path} is of other worlds than the evaluation. Use `--worlds 0:300:6`.")
    scores = [compute_barn_score(row.success, row.time_s, optimal_s[row.world]) for row in log.itertuples()]
    return log.assign(score=scores)


def compute_rank_correlation(sample: pd.DataFrame, other: pd.DataFrame) -> float:
    """Return Spearman's correlation between the worlds' mean scores."""
    scores, other_scores = (trials.groupby("world")["score"].mean() for trials in (sample, other))
    return float(scores.corr(other_scores, method="spearman"))


def resample_log(log: pd.DataFrame) -> pd.DataFrame:
    """Estimate the sampling variation of one trial per world, by comparing samples of the log with its remainder."""
    rng = np.random.default_rng(0)
    samples = (log.groupby("world").sample(1, random_state=rng) for _ in range(SAMPLE_COUNT))
    return pd.DataFrame(
        [
            (
                sample["success"].mean(),
                sample["score"].mean(),
                compute_rank_correlation(sample, log.drop(sample.index)),
            )
            for sample in samples
        ],
        columns=["success", "score", "rank correlation"],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("log", type=Path)
    arguments = parser.parse_args()
    eida_trials = read_trials(arguments.directory)
    log = read_log(arguments.log, eida_trials.groupby("world")["optimal_time_s"].first())
    for name, trials in (("ours", eida_trials), ("the log", log)):
        rates = ", ".join(f"{outcome} {trials[outcome].mean():.1%}" for outcome in OUTCOMES)
        median_s = trials["time_s"][trials["success"] == 1].median()
        by_world = trials.groupby("world")["success"].mean()
        print(
            f"{name}: {len(trials)} trials, {rates}, score {trials['score'].mean():.4f}, median {median_s:.1f} s"
        )
        print(f"  failed at least half the time in {by_world.index[by_world <= 0.5].tolist()}")
    print("One trial per world of the log, against its others (5%, 50% and 95% of the draws):")
    print(resample_log(log).quantile([0.05, 0.5, 0.95]).round(3).to_string())
    success_difference, score_difference = (
        eida_trials[name].mean() - log[name].mean() for name in ("success", "score")
    )
    correlation = compute_rank_correlation(eida_trials, log)
    checks = {
        f"success {success_difference:+.1%}, within {SUCCESS_TOLERANCE:.0%}": round(
            abs(success_difference), 9
        )
        <= SUCCESS_TOLERANCE,
        f"score {score_difference:+.4f}, within {SCORE_TOLERANCE}": abs(score_difference) <= SCORE_TOLERANCE,
        f"rank correlation {correlation:.3f}, at least {MIN_RANK_CORRELATION}": correlation
        >= MIN_RANK_CORRELATION,
    }
    for check, met in checks.items():
        print(f"{check}: {'met' if met else 'MISSED'}")
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main()
