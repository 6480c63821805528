"""What MLproject calls. As a script it puts this checkout's src/ first on the path."""

from transferlab.cli.launched import adopt_caller
from transferlab.cli.main import main

if __name__ == "__main__":
    adopt_caller()
    main()
