name: safeify
description: Find what cannot reach a Python worker process, and open a pull request that fixes it.
branding:
  icon: git-pull-request
  color: green

inputs:
  mode:
    description: "`pull-request` rewrites and keeps one pull request up to date. `check` reports, and fails on findings."
    default: pull-request
  paths:
    description: Files or folders, split as a shell splits words.
    default: .
  args:
    description: More options for safeify, such as `--assume-spawn`, split as a shell splits words.
    default: ""
  token:
    description: The token that pushes the branch and calls the API.
    default: ${{ github.token }}
  branch:
    description: The branch that holds the fixes. The default is `safeify/<base>`.
    default: ""
  base:
    description: The branch to merge into. The default is the one checked out.
    default: ""
  title:
    description: The title of a new pull request, and the subject of its commit.
    default: Fix objects that cannot reach worker processes
  labels:
    description: Labels for a new pull request, separated by commas or lines.
    default: ""
  draft:
    description: Whether a new pull request is a draft.
    default: "false"
  sign-commits:
    description: Whether to make the commit through GitHub's API, which signs it.
    default: "false"
  verify:
    description: A bash command that must pass on the rewritten code before anything is pushed.
    default: ""
  sarif-file:
    description: Where to write the findings as SARIF, in `check` mode.
    default: ""

outputs:
  changed:
    description: "`true` if safeify rewrote a file, else `false`."
    value: ${{ steps.analyse.outputs.changed }}
  fixed:
    description: How many findings the rewrite fixes.
    value: ${{ steps.analyse.outputs.fixed }}
  remaining:
    description: How many findings are left.
    value: ${{ steps.analyse.outputs.remaining }}
  pull-request-url:
    description: The address of the open pull request, or empty if there is none.
    value: ${{ steps.publish.outputs.pull-request-url }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v7
      with:
        python-version: "3.14"
        update-environment: false

    - id: install
      shell: bash
      env:
        SAFEIFY_PYTHON: ${{ steps.python.outputs.python-path }}
      # Told to leave the job's environment alone, setup-python does not say where libpython is.
      run: |
        export LD_LIBRARY_PATH="${SAFEIFY_PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        "$SAFEIFY_PYTHON" -I "$GITHUB_ACTION_PATH/codemods/safeify/bot/install.py"

    # `verify`, `--verify` and `--trace` run the project's code, so this step is not given the token.
    - id: analyse
      shell: bash
      env:
        SAFEIFY_PYTHON: ${{ steps.install.outputs.python }}
        INPUT_MODE: ${{ inputs.mode }}
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_VERIFY: ${{ inputs.verify }}
        INPUT_SARIF_FILE: ${{ inputs.sarif-file }}
      run: '"$SAFEIFY_PYTHON" -I -X utf8 -m safeify.bot analyse'

    - id: publish
      shell: bash
      env:
        SAFEIFY_PYTHON: ${{ steps.install.outputs.python }}
        SAFEIFY_RESULT: ${{ steps.analyse.outputs.result }}
        INPUT_TOKEN: ${{ inputs.token }}
        INPUT_BRANCH: ${{ inputs.branch }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_TITLE: ${{ inputs.title }}
        INPUT_LABELS: ${{ inputs.labels }}
        INPUT_DRAFT: ${{ inputs.draft }}
        INPUT_SIGN_COMMITS: ${{ inputs.sign-commits }}
      run: '"$SAFEIFY_PYTHON" -I -X utf8 -m safeify.bot publish'
