"""``python -m trackline``."""

from trackline.cli.main import main

if __name__ == "__main__":
    main()
