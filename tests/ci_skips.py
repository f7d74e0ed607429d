"""A pytest plugin: with `CI=true` a skip is a failure, unless it is for a GPU or for reference data.

Otherwise a CI machine on which ROS or a simulator cannot start would pass without running their tests.
"""

import os
import re

import pytest

# Reference data is located by an `EIDA_*` variable, which the reason names.
ALLOWED_REASON = re.compile(r"\bGPU\b|\bEIDA_[A-Z_]+ (is not set|does not name)")


def fail_unexpected_skip(report):
    if os.environ.get("CI", "").lower() == "true" and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if not ALLOWED_REASON.search(reason):
            report.outcome, report.longrepr = "failed", f"Cannot be skipped with CI=true: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_unexpected_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_unexpected_skip((yield))
