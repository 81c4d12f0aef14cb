"""`python -m weldsight`, which is also how torchrun starts it."""

from weldsight.cli.main import main

if __name__ == "__main__":
    main()
