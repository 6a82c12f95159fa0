"""The built-in readers, one for each format. Each is an entry point in the group `leaflight.layouts`."""
