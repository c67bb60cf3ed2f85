"""`babysit check`: takes one look at the runs and reports, or with --fix repairs them."""

import gc

import click

from babysit.cli.output import format_option, paths_argument, show, show_failure, verbose_option
from babysit.discovery.scope import resolve_scopes
from babysit.supervisor.once import check_logs, check_projects, check_snapshot


@click.command("check")
@paths_argument
@format_option
@click.option("--pid", type=click.IntRange(min=1), help="Look at this process.")
@click.option("--job", "job_id", metavar="ID", help="Look at this Slurm job.")
@click.option("--log-only", is_flag=True, help="Judge the text of the logs alone. - is standard input.")
@click.option("--snapshot", metavar="FILE", help="Judge a file from `babysit snapshot` instead of looking.")
@click.option("--fix", is_flag=True, help="Run the playbooks, wait up to 90 s for the proof, and write issue files.")
@click.option("--dry-run", is_flag=True, help="With --fix: show the plan, and change nothing.")
@verbose_option
def command(
    paths: tuple[str, ...],
    output_format: str,
    pid: int | None,
    job_id: str | None,
    log_only: bool,
    snapshot: str | None,
    fix: bool,
    dry_run: bool,
    verbose: bool,
) -> int:
    """Take one look at a project folder, a run folder or a log.

    Exits 0 if healthy, 1 on a warning, 2 if critical, 3 if it could not tell.

    \b
    Examples:
      babysit check
      babysit check --log-only train.log --format json
      babysit check --fix --dry-run
    """
    if dry_run and not fix:
        raise click.UsageError("--dry-run goes with --fix")
    if (log_only or snapshot) and (fix or pid or job_id or (snapshot and (log_only or paths))):
        raise click.UsageError("--log-only and --snapshot judge a file alone, so they take no --fix, --pid or --job")
    if log_only and not paths:
        raise click.UsageError("--log-only needs a log file, or - for standard input")
    gc.set_threshold(300_000)  # nearly all that one look makes is still needed for its report
    try:
        if snapshot:
            report = check_snapshot(snapshot)
        elif log_only:
            report = check_logs(paths)
        else:
            scopes = resolve_scopes(paths, pid, job_id)
            report = check_projects(scopes, "plan" if dry_run else "fix" if fix else "look", may_fork=True)
    except Exception as problem:
        return show_failure(problem, output_format)
    return show(report, output_format, verbose=verbose)
