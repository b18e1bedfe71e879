"""`python -m pytest_promptopt.cli`, for when the `promptopt` script is not on the PATH."""

from pytest_promptopt.cli import main

raise SystemExit(main())
