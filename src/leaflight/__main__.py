"""`python -m leaflight`, which is also how torchrun starts it."""

from leaflight.cli import main

if __name__ == "__main__":
    main()
