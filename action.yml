name: torchlint
description: Find PyTorch timing and data-loading mistakes, and show them as annotations.

inputs:
  args:
    description: Paths and options, quoted as in a shell. Nothing in them is expanded.
    default: ""
  output-format:
    description: The report's format.
    default: github
  working-directory:
    description: The folder to run in.
    default: .
  python-version:
    description: The Python that torchlint runs on. The job's own is left as it is.
    default: "3.13"

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false
    - name: Run torchlint
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        ARGUMENTS: ${{ inputs.args }}
        OUTPUT_FORMAT: ${{ inputs.output-format }}
      run: |
        "$PYTHON" -I -m venv --without-pip "$RUNNER_TEMP/torchlint"
        own_python="$RUNNER_TEMP/torchlint/bin/python"
        [ -e "$own_python" ] || own_python="$RUNNER_TEMP/torchlint/Scripts/python.exe"
        "$PYTHON" -I -m pip --python "$own_python" install --quiet --no-compile "$GITHUB_ACTION_PATH"
        "$own_python" -I -c 'import shlex, sys, torchlint.cli; torchlint.cli.main(shlex.split(sys.argv[1]), "torchlint")' \
          "--output-format $OUTPUT_FORMAT $ARGUMENTS"
