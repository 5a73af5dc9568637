name: ctexp
description: Proves or tests that code runs in constant time, and fails if a change makes it leak.
branding:
  icon: clock
  color: blue

inputs:
  run:
    description: >-
      What follows `ctexp` on a command line: `eval ...` or `audit ... -- PROGRAM`.
      Quotes group words, and nothing is expanded.
    required: true
  out:
    description: The folder for the results and reports.
    default: ctexp-results
  name:
    description: Names the artifact and the SARIF's category. Each use in a workflow needs its own.
    default: ctexp

outputs:
  status:
    description: The exit status of ctexp.
    value: ${{ steps.run.outputs.status }}
  ctexp:
    description: The path of the installed command, for later steps.
    value: ${{ steps.install.outputs.ctexp }}

# Inputs reach the shell only through the environment, where they stay text.
runs:
  using: composite
  steps:
    - id: install
      name: Install ctexp
      shell: bash
      env:
        CTEXP_RUN: ${{ inputs.run }}
      run: bash "$GITHUB_ACTION_PATH/scripts/ci.sh" --step install "$CTEXP_RUN"

    - id: restore
      uses: actions/cache/restore@v5
      with:
        key: ${{ steps.install.outputs.cache-key }}
        path: ${{ steps.install.outputs.cache-path }}

    - name: Build the prover
      shell: bash
      env:
        CTEXP_RUN: ${{ inputs.run }}
      run: bash "$GITHUB_ACTION_PATH/scripts/ci.sh" --step build "$CTEXP_RUN"

    # The cache is saved before ctexp runs, so that a failing job keeps it too.
    - if: ${{ steps.restore.outputs.cache-hit != 'true' }}
      uses: actions/cache/save@v5
      with:
        key: ${{ steps.install.outputs.cache-key }}
        path: ${{ steps.install.outputs.cache-path }}

    - id: run
      name: Run ctexp
      shell: bash
      env:
        CTEXP_RUN: ${{ inputs.run }}
        CTEXP_CI_OUT: ${{ inputs.out }}
      run: bash "$GITHUB_ACTION_PATH/scripts/ci.sh" --step run "$CTEXP_RUN"

    - if: ${{ !cancelled() && steps.run.outputs.reports }}
      uses: actions/upload-artifact@v7
      continue-on-error: true
      with:
        name: ${{ inputs.name }}
        path: ${{ steps.run.outputs.reports }}

    # Code scanning may be off, and a fork's token is read-only. Neither decides the job's status.
    - if: ${{ !cancelled() && steps.run.outputs.reports }}
      uses: github/codeql-action/upload-sarif@v4
      continue-on-error: true
      with:
        category: ${{ inputs.name }}
        sarif_file: ${{ steps.run.outputs.reports }}/results.sarif
