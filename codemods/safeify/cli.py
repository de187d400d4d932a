"""The command: options in, exit code out. `--help` must not wait for the analysis to import."""

from __future__ import annotations

import gc
import os
import sys
from typing import Any, NoReturn

import click

from safeify import __version__

_INTERRUPTED = 130
_EPILOG = """\b
Exit code: 0 nothing is left, 1 findings remain, 2 wrong usage or a failure, 130 interrupted.
Settings go in [tool.safeify] in pyproject.toml.
The comment `# safeify: ignore[RULE]` silences a line."""


def _names(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> Any:
    return tuple(name for value in values for name in value.replace(",", " ").split())


def _paths(_context: click.Context, _option: click.Parameter, paths: tuple[str, ...]) -> Any:
    """Expand wildcards, as no Windows shell does."""
    if os.name != "nt":
        return paths
    import glob

    expanded: list[str] = []
    for path in map(_expanded, paths):
        expanded += [path] if os.path.exists(path) else glob.glob(path, recursive=True) or [path]
    return tuple(expanded)


def _file(_context: click.Context, _option: click.Parameter, path: str | None) -> str | None:
    return _expanded(path) if path and os.name == "nt" else path


def _expanded(path: str) -> str:
    return os.path.expandvars(os.path.expanduser(path))


class _Command(click.Command):
    def main(self, *args: Any, **options: Any) -> Any:
        # On Windows click would expand every argument, and turn `--exclude "a/*"` into paths.
        options["windows_expand_args"] = False
        return super().main(*args, **options)


@click.command(
    cls=_Command,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=_EPILOG,
)
@click.argument("paths", nargs=-1, type=click.Path(readable=False), callback=_paths)
@click.option("--diff", "--dry-run", is_flag=True, help="Print a diff; write nothing.")
@click.option("--check", is_flag=True, help="Report; write nothing.")
@click.option("-i", "--interactive", is_flag=True, help="Review each fix: apply, skip, all, quit.")
@click.option(
    "--unsafe-fixes/--no-unsafe-fixes",
    default=None,
    help="Also apply fixes that could not be shown to be safe.",
)
@click.option(
    "--select", metavar="RULE,...", multiple=True, callback=_names, help="Run only these rules."
)
@click.option(
    "--ignore", metavar="RULE,...", multiple=True, callback=_names, help="Skip these rules."
)
@click.option("--exclude", metavar="GLOB", multiple=True, help="Skip these files and folders.")
@click.option(
    "--baseline", metavar="FILE", callback=_file, help="Neither report nor fix what FILE lists."
)
@click.option(
    "--update-baseline", is_flag=True, help="Write the findings to the baseline; change no code."
)
@click.option("--exit-zero", is_flag=True, help="Exit with 0 though findings remain.")
@click.option(
    "--assume-spawn",
    is_flag=True,
    help="Read a pinned fork and num_workers=0 as workarounds about to be removed.",
)
@click.option(
    "--everywhere", is_flag=True, help="Take every hazard that outlives its function as sent."
)
@click.option(
    "--from-error",
    metavar="FILE",
    callback=_file,
    help="Also fix what this traceback or log shows; - is stdin.",
)
@click.option("--trace", metavar="COMMAND", help="Run your program and watch what it sends.")
@click.option(
    "--verify",
    metavar="COMMAND",
    help="Run your program several times, before and after; keep only what does no harm.",
)
@click.option(
    "--trace-timeout", metavar="SECONDS", type=float, help="Stop each run after this long."
)
@click.option(
    "--format",
    type=click.Choice(["text", "json", "sarif", "github"]),
    default="text",
    help="How to print findings; text by default.",
)
@click.option("--explain", metavar="RULE", help="Describe a rule, with an example, and exit.")
@click.option("--no-cache", is_flag=True, help="Neither read nor write .safeify_cache.")
@click.option("--jobs", metavar="N", type=int, help="Processes to use; one per core by default.")
@click.option("-q", "--quiet", is_flag=True, help="One line per remaining finding; no summary.")
@click.option("-v", "--verbose", is_flag=True, help="Show whole routes, and what was left out.")
@click.version_option(__version__, prog_name="safeify", message="%(prog)s %(version)s")
def main(explain: str | None, **options: Any) -> NoReturn:
    """Find what reaches a worker process and cannot be pickled or shared, and rewrite it.

    Rewrites PATHS in place; the default is the current folder. Given some files, safeify
    analyses their whole project and writes only those files.
    """
    from safeify.report.console import Console
    from safeify.sources.usage import UsageProblem

    stderr = Console(sys.stderr)
    try:
        code = _explain(explain) if explain is not None else _run(options)
    except UsageProblem as problem:
        stderr.labelled("error", str(problem))
        code = 2
    except KeyboardInterrupt:
        stderr.labelled("error", "interrupted")
        code = _INTERRUPTED
    except OSError as error:
        stderr.labelled("error", str(error))
        code = 2
    except Exception as error:
        import traceback

        details = traceback.format_exc() if options["verbose"] else ""
        stderr.crash(f"safeify failed with {type(error).__name__}: {error}", details)
        code = 2
    sys.exit(code)


def _run(options: dict[str, Any]) -> int:
    from safeify.command import run
    from safeify.options import Options

    # Nearly all that a run makes stays in use. The pipeline collects where it drops an analysis.
    gc.disable()
    try:
        return run(Options(**options))
    finally:
        gc.freeze()  # Collecting it all as Python shuts down would add a quarter to the time.
        gc.enable()


def _explain(rule: str) -> int:
    from safeify.report.console import Console
    from safeify.report.explain import print_explanation

    print_explanation(rule, Console(sys.stdout))
    return 0
