"""Describes each command by examples that it accepts, and tries them without running it."""

import argparse
import asyncio
import contextlib
import io
import json
import re
import subprocess
import sys
from unittest import mock

from tests.integration.released.stored_jobs import NAMESPACE
from trainop import cli

_SAMPLE_VALUES = ("x", "1", ":1", "json", "info")


class _Parsed(BaseException):
    """Ends a command once its arguments are parsed."""


def describe_commands():
    """Return each command with its arguments, examples of its flags, and its stated defaults."""
    described = {}
    for name in ("", *cli.COMMANDS):
        actions = [each for each in _parser(f"trainop {name}")._actions if each.dest != "help"]
        arguments = [each.metavar for each in actions if not each.option_strings]
        command = " ".join(["trainop", name, *arguments]).strip()
        flags = [example for action in actions for example in _examples(command, action)]
        described[command] = {"flags": flags, "defaults": stated_defaults(command)}
    return described


async def describe_json_keys(control_plane):
    """Return the keys that `describe -o json` prints for the job named `failed`."""
    command = [sys.executable, "-m", "operator", "describe", "pytorchjob/failed", "-ojson"]
    command += [f"--namespace={NAMESPACE}", f"--kubeconfig={control_plane.kubeconfig}"]
    printed = await asyncio.to_thread(subprocess.check_output, command)
    return sorted(set(_keys(json.loads(printed))))


def accepts(line):
    """Tell whether a command line gets past the parsing of its arguments."""
    parse = argparse.ArgumentParser.parse_args

    def parse_and_stop(parser, arguments):
        parse(parser, arguments)
        raise _Parsed

    with mock.patch.object(argparse.ArgumentParser, "parse_args", parse_and_stop):
        return isinstance(_outcome(line), _Parsed)


def stated_defaults(command):
    """Return the defaults that `--help` gives, by flag."""
    return {
        action.option_strings[0]: stated[1]
        for action in _parser(command)._actions
        if (stated := re.search(r"\(default: (\S+)\)", action.help or ""))
    }


def _outcome(line):
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            return cli.main(line.split()[1:])
    except (_Parsed, SystemExit) as ending:
        return ending


def _parser(command):
    def stop(parser, _):
        raise _Parsed(parser)

    with mock.patch.object(argparse.ArgumentParser, "parse_args", stop):
        return _outcome(command).args[0]


def _examples(command, action):
    """Yield what is accepted of each spelling of a flag: alone, with a value, with each choice."""
    for flag in action.option_strings:
        valued = [f"{flag}={value}" for value in action.choices or _SAMPLE_VALUES]
        accepted = [example for example in valued if accepts(f"{command} {example}")]
        found = [flag] * accepts(f"{command} {flag}") + accepted[: None if action.choices else 1]
        assert found, f"no sample value suits {flag}"
        yield from found


def _keys(value, path=""):
    if isinstance(value, list):
        for item in value:
            yield from _keys(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from _keys(item, f"{path}.{key}")
