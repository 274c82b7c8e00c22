"""The command group, which maps exceptions to exit statuses."""

import pkgutil
import sys
import traceback
from importlib import import_module
from typing import Any

import click

from habitree.cli import commands
from habitree.common.errors import HabitreeError, LimitError, describe_unknown

EXIT_INTERRUPTED = 130
EXIT_INTERNAL_ERROR = 70  # Python's default of 1 is taken: it means that no plan exists


class _CommandGroup(click.Group):
    """Exits with the status of each exception, and suggests a command for a misspelt one."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except HabitreeError as error:
            click.echo(error, err=True)
            sys.exit(error.exit_status)
        except MemoryError:
            click.echo("out of memory", err=True)
            sys.exit(LimitError.exit_status)
        except KeyboardInterrupt:
            click.echo("interrupted", err=True)
            sys.exit(EXIT_INTERRUPTED)
        except Exception:
            traceback.print_exc()
            sys.exit(EXIT_INTERNAL_ERROR)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in self.commands and not ctx.resilient_parsing:
            ctx.fail(describe_unknown("command", args[0], self.commands))
        return super().resolve_command(ctx, args)


@click.group(cls=_CommandGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="habitree")
def main() -> None:
    """A robot executive that plans when it must and acts from habit when it can.

    Exit status: 0 done, 1 no plan exists or the mission failed, 2 bad input, 3 a time or memory limit,
    70 an internal error, 130 interrupted.
    """


for module in pkgutil.iter_modules(commands.__path__):
    main.add_command(import_module(f"{commands.__name__}.{module.name}").command, module.name)
