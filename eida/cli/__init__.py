"""The `eida` program. Each command parses its options and calls one function of the public API."""

import errno
import io
import signal
import sys
from typing import Annotated, NoReturn

import typer

from eida import __version__
from eida.cli import drive, identification, learning, platform, study
from eida.cli.option_groups import wrap_command
from eida.errors import ConfirmationRequiredError, EidaError

_EXIT_INTERRUPTED = 130
_ARGUMENTS_WITHOUT_COMMAND: list[list[str]] = [[], ["study"], ["platform"]]

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
_study_app = typer.Typer(help="Compare methods over many runs.", rich_markup_mode=None)
_platform_app = typer.Typer(help="Describe a robot.", rich_markup_mode=None)
for _command in (
    *(identification.run_adapt, learning.run_demo, identification.run_inspect, identification.run_calibrate),
    *(identification.run_collect, learning.run_fit, learning.run_train, learning.run_evaluate),
    *(drive.run_export, drive.run_drive, drive.run_go2_bridge),
):
    app.command(_command.__name__.removeprefix("run_").replace("_", "-"))(wrap_command(_command))
_study_app.command("calibration")(wrap_command(study.run_calibration_study))
_study_app.command("navigation")(wrap_command(study.run_navigation_study))
_platform_app.command("new")(wrap_command(platform.run_platform_new))
app.add_typer(_study_app, name="study")
app.add_typer(_platform_app, name="platform")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"eida {__version__}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    _version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Measure how a robot really follows cmd_vel, and train navigation policies on that."""


def main() -> None:
    # Termination unwinds the stack as Ctrl-C does, so that robots stop and workers exit. SIGINT is listed
    # because a shell script starts background programs with it ignored.
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(
            errors="backslashreplace"
        )  # The terminal's encoding may lack ° or a name's letters.
    arguments = sys.argv[1:]
    try:
        status = app(
            [*arguments, "--help"] if arguments in _ARGUMENTS_WITHOUT_COMMAND else arguments,
            standalone_mode=False,
        )
    except typer.TyperException as error:
        _exit_with_error(f"{error.format_message()} See --help.", status=2)
    except ConfirmationRequiredError:
        _exit_with_error("This moves a robot, and there is no terminal to ask on. Give --yes, or --shadow.")
    except EidaError as error:
        _exit_with_error(str(error))
    except ModuleNotFoundError as error:
        from importlib.metadata import distributions

        if not any(distributions(name="eida-drive")):
            raise
        _exit_with_error(
            f"This needs {str(error.name).partition('.')[0]}, and eida-drive has only the dependencies to drive and "
            "to export. For the full program, run `pip install .` in eida's repository."
        )
    except OSError as error:
        if error.errno == errno.ENOSPC:
            _exit_with_error(
                "No space left on the disk. Free some, and run the same command again: finished work is kept."
            )
        _exit_with_error(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    if status == _EXIT_INTERRUPTED:
        _exit_with_error("Stopped. Finished work is kept.", status)
    sys.exit(status)


def _exit_with_error(message: str, status: int = 1) -> NoReturn:
    print(f"eida: {' '.join(message.split())}", file=sys.stderr)
    sys.exit(status)
