name: pytest-promptopt
description: Run the prompt gate on recorded replies, and post the review on the pull request.
branding:
  icon: check-circle
  color: blue

inputs:
  pytest-args:
    description: More arguments for pytest, quoted as in a shell.
    default: ""
  working-directory:
    description: The folder in which to run pytest.
    default: .
  python:
    description: The command for the Python in which the project is installed, such as `uv run python`.
    default: python
  comment:
    description: Whether to keep a comment on the pull request, `true` or `false`.
    default: "true"
  token:
    description: The token for the comment. Without write access there is only the job summary.
    default: ${{ github.token }}

outputs:
  reports:
    description: The folder that holds the Markdown and HTML reports, for uploading as an artifact.
    value: ${{ steps.gate.outputs.reports }}

runs:
  using: composite
  steps:
    # Inputs go through the environment, so that none is read as shell code.
    - id: gate
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PROMPTOPT_PYTHON: ${{ inputs.python }}
        PROMPTOPT_PYTEST_ARGS: ${{ inputs.pytest-args }}
      run: $PROMPTOPT_PYTHON "$GITHUB_ACTION_PATH/action/gate.py"

    # A step of its own, so that the token is not in the tests' environment.
    - if: ${{ !cancelled() && inputs.comment == 'true' && steps.gate.outputs.reports }}
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PROMPTOPT_PYTHON: ${{ inputs.python }}
        PROMPTOPT_REPORTS: ${{ steps.gate.outputs.reports }}
        PROMPTOPT_NEWS: ${{ steps.gate.outputs.news }}
        PROMPTOPT_PROJECT: ${{ inputs.working-directory }}
        PROMPTOPT_TOKEN: ${{ inputs.token }}
      run: $PROMPTOPT_PYTHON "$GITHUB_ACTION_PATH/action/comment.py"
