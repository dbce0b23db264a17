"""`tuner sweep`."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from tuner import _api
from tuner._cli.flags import add_search, add_trial, request_of, search_of


def add_arguments(parser: ArgumentParser) -> None:
    add_trial(parser)
    add_search(parser)


def run(arguments: Namespace) -> tuple[dict[str, object], str]:
    from tuner._cli.summaries import describe_outlook, describe_sweep
    from tuner._driver.outlook import outlook_of
    from tuner._driver.setting_up import set_up

    more = search_of(arguments) | ({} if arguments.seeds is None else {"seeds": arguments.seeds})
    names = arguments.dataset, arguments.method
    request = request_of(arguments, "sweep", *names, data=arguments.data, **more)
    if arguments.dry_run:
        with set_up(request, dry_run=True) as sweep:
            outlook = outlook_of(sweep)
        return asdict(outlook), describe_outlook(outlook)
    result = _api.run(request)
    return asdict(result), describe_sweep(result, request)
