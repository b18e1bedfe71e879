"""All that this project added to adopt pytest-promptopt, with the ini file's last three keys."""

import pytest_promptopt as promptopt

query = promptopt.prompt(attr="desk.QUERY", tests="*test_desk.py::*")
answer = promptopt.prompt(attr="desk.ANSWER", tests="*test_desk.py::*")
