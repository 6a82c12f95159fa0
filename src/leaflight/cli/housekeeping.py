"""`leaflight cache` and `leaflight plugins`."""

import argparse

from leaflight.cli import COMMANDS
from leaflight.plugins import BACKBONES, SAMPLERS, installed
from leaflight.storage import cache_folder


def cache(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="leaflight cache", description=COMMANDS["cache"][1])
    parser.add_argument("--clear", action="store_true", help="Delete all that leaflight has cached.")
    clear = parser.parse_args(arguments).clear

    from leaflight.data.cache import cache_usage, clear_cache

    if clear:
        print(f"Freed {clear_cache() / 1e6:,.1f} MB in {cache_folder()}")
        return
    entries = cache_usage()
    print(f"{sum(entry.bytes for entry in entries) / 1e6:,.1f} MB in {cache_folder()}", *entries, sep="\n")


def plugins(arguments: list[str]) -> None:
    argparse.ArgumentParser(prog="leaflight plugins", description=COMMANDS["plugins"][1]).parse_args(arguments)
    for group in (BACKBONES, SAMPLERS):
        print(group, *(f"  {name:<20}{package}" for name, package in installed(group)), sep="\n")
    print("Any other backbone name goes to timm.")
