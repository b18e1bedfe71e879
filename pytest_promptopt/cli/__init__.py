"""The `promptopt` command. Each subcommand imports only what it needs, to start fast."""

import argparse
import io
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from pytest_promptopt import files
from pytest_promptopt.errors import PromptoptError
from pytest_promptopt.prompts.project import find_root
from pytest_promptopt.reports import terminal, write
from pytest_promptopt.reports.wording import count

_SUFFIXES = {"text": "", "markdown": ".md", "md": ".md", "html": ".html", "json": ".json"}
_ANSI = {"bold": "1", "light": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options, others = parser.parse_known_args(arguments)
    if others and options.run not in (_prune, _export):
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    options.for_pytest = others
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        options.run(options, find_root(Path.cwd()))
        sys.stdout.flush()
    except PromptoptError as error:
        print(f"promptopt: {terminal.plain(str(error))}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # As under `| head`. Python would flush again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="promptopt", description="Review and tidy what pytest-promptopt keeps."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, summary: str, epilog: str = "") -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=summary, description=f"{summary}.", epilog=epilog, allow_abbrev=False
        )

    diff = command("diff", "Review the change between two revisions' snapshots")
    diff.add_argument("base", nargs="?", metavar="BASE", help="default: the main branch")
    diff.add_argument("head", nargs="?", metavar="HEAD", help="default: the working tree")
    diff.add_argument("--format", choices=_SUFFIXES, help="default: as FILE's suffix says, or text")
    diff.add_argument("-o", "--output", type=Path, metavar="FILE", help="write to FILE")
    diff.set_defaults(run=_diff)
    status = command("status", "List prompts, pending proposals and known failures")
    status.set_defaults(run=_status)
    to_pytest = "Other arguments go to pytest."
    prune = command("prune", "Remove the snapshots of tests and prompts that are gone", to_pytest)
    prune.add_argument("--dry-run", action="store_true", help="only list what would be removed")
    prune.set_defaults(run=_prune)
    cache = command("cache", "Show or clear the cache of replies")
    cache.add_argument("action", nargs="?", choices=["show", "clear"], default="show")
    cache.set_defaults(run=_cache)
    export = command("export", "Write traces and labelled samples as chat JSON Lines", to_pytest)
    export.add_argument(
        "-o", "--output", type=Path, metavar="FOLDER", help=f"default: {files.STATE}/export"
    )
    export.set_defaults(run=_export)
    return parser


def _diff(options: argparse.Namespace, root: Path) -> None:
    from pytest_promptopt.cli.diff import review

    output = options.output
    suffix = _SUFFIXES[options.format] if options.format else output.suffix if output else ""
    if suffix.lower() not in (*write.FORMATS, "", ".txt"):
        known = ", ".join(write.FORMATS)
        raise PromptoptError(
            f"{output} does not end in {known} or .txt. Rename it, or add --format."
        )
    summary = review(root, options.base, options.head)
    if suffix.lower() in write.FORMATS:
        text = write.render(summary, suffix)
    else:
        text = _text(terminal.lines(summary), colour=not output)
    if output:
        files.write(output, text.encode())
    else:
        sys.stdout.write(text)


def _status(options: argparse.Namespace, root: Path) -> None:
    from pytest_promptopt.cli.status import lines

    sys.stdout.write(_text(lines(root)))


def _prune(options: argparse.Namespace, root: Path) -> None:
    from pytest_promptopt.cli.prune import prune

    for line in prune(root, options.for_pytest, dry_run=options.dry_run):
        print(terminal.plain(line))


def _cache(options: argparse.Namespace, root: Path) -> None:
    from contextlib import closing

    from pytest_promptopt.models.cache import Cache

    with closing(Cache(root)) as cache:
        held = f"{count(len(cache), 'cached call')} ({cache.size() // 1000:,} kB)"
        if options.action == "clear":
            cache.clear()
        if cache.trouble:
            raise PromptoptError(cache.trouble)
    if options.action == "clear":
        print(f"Cleared {held}. Recordings and proposals are untouched.")
    else:
        print(f"{held} in {root / files.STATE}. To clear them: promptopt cache clear")


def _export(options: argparse.Namespace, root: Path) -> None:
    from pytest_promptopt.strategies.export import export

    print(export(options.output or files.state_folder(root) / "export", options.for_pytest))


def _text(lines: Iterable[terminal.Line], *, colour: bool = True) -> str:
    colour = colour and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    written = []
    for text, markup in lines:
        codes = ";".join(_ANSI[name] for name, on in markup.items() if on and colour)
        written.append(f"\x1b[{codes}m{text}\x1b[0m\n" if codes else f"{text}\n")
    return "".join(written)
