"""From files as people keep them to manifests. Nothing here decodes an image."""

from leaflight.data.layouts.labelled import read_layout
from leaflight.data.layouts.layout import Layout
from leaflight.data.layouts.options import LayoutOptions
from leaflight.data.layouts.spec import LayoutSpec
from leaflight.data.layouts.unlabelled import read_unlabelled

__all__ = ["Layout", "LayoutOptions", "LayoutSpec", "read_layout", "read_unlabelled"]
