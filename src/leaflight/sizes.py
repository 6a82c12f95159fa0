"""The image sizes on which the defaults of data and models agree."""

PHOTO_SIZE = 224
# Up to this side, images keep their own size and get a small network that is trained from scratch.
TINY_SIDE = 64
