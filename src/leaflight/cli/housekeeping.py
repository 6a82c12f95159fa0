"""`leaflight cache` and `leaflight plugins`."""

from leaflight.plugins import BACKBONES, LAYOUTS, SAMPLERS, installed
from leaflight.storage import cache_folder


def cache(clear: bool = False) -> None:
    """Show the cache of decoded images or, with --clear, delete all that leaflight has cached."""
    from leaflight.data.cache import cache_usage, clear_cache

    if clear:
        print(f"Freed {clear_cache() / 1e6:,.1f} MB in {cache_folder()}")
        return
    entries = cache_usage()
    print(f"{sum(entry.bytes for entry in entries) / 1e6:,.1f} MB in {cache_folder()}", *entries, sep="\n")


def plugins() -> None:
    """List the installed layout readers, samplers and backbones."""
    for group in (LAYOUTS, SAMPLERS, BACKBONES):
        print(group, *(f"  {name:<20}{package}" for name, package in installed(group)), sep="\n")
    print("Any other backbone name goes to timm.")
