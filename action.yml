name: Run in a sandbox
description: Run a step under gVisor, without the job's secrets, files or network

inputs:
  run:
    description: The script. It runs inside the sandbox.
    required: true
  shell:
    description: The command that is given the script as its last argument
    default: bash --noprofile --norc -eo pipefail -c
  working-directory:
    description: The folder to run in, from the workspace
    default: .
  allow:
    description: Hosts and presets that the script may reach, one on each line
    default: ""
  env:
    description: Variables to pass, one NAME or NAME=VALUE on each line
    default: ""
  secrets:
    description: Variables that the script can use and cannot read, one NAME@HOST on each line
    default: ""
  flags:
    description: Further policy flags of `sandbox run`, quoted as in a shell. Nothing in them is expanded.
    default: ""
  fail-on-deny:
    description: Fail the step if anything was refused
    default: "false"
  artifacts:
    description: Files and folders to take out afterwards, one on each line, from the working directory
    default: ""
  binary:
    description: A build of sandbox to use. Without one, cargo builds it from this action's source.
    default: ""

outputs:
  exit-code:
    description: The exit status of `sandbox run`
    value: ${{ steps.run.outputs.exit-code }}
  report:
    description: The path of the JSON report
    value: ${{ steps.run.outputs.report }}
  artifacts:
    description: The folder that holds the artifacts, outside the workspace
    value: ${{ steps.run.outputs.artifacts }}

runs:
  using: composite
  # Inputs travel as variables. An expression inside `run` would become shell text.
  steps:
    - id: install
      shell: bash
      run: exec "$GITHUB_ACTION_PATH/action/install"
      env:
        INPUT_BINARY: ${{ inputs.binary }}
    - id: run
      shell: bash
      run: exec python3 -I "$GITHUB_ACTION_PATH/action/step.py"
      env:
        SANDBOX_BINARY: ${{ steps.install.outputs.binary }}
        INPUT_RUN: ${{ inputs.run }}
        INPUT_SHELL: ${{ inputs.shell }}
        INPUT_WORKING_DIRECTORY: ${{ inputs.working-directory }}
        INPUT_ALLOW: ${{ inputs.allow }}
        INPUT_ENV: ${{ inputs.env }}
        INPUT_SECRETS: ${{ inputs.secrets }}
        INPUT_FLAGS: ${{ inputs.flags }}
        INPUT_FAIL_ON_DENY: ${{ inputs.fail-on-deny }}
        INPUT_ARTIFACTS: ${{ inputs.artifacts }}
