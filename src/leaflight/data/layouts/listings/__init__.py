"""The tables that name image files: which gives the labels, and how the others are joined to the images."""
