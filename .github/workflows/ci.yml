name: CI

on:
  push:
    branches: [main]
  pull_request:
  # The nightly workflow runs this job with more stages.
  workflow_call:
    inputs:
      stages:
        description: The arguments of .ci/run
        type: string
        required: true

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: ${{ inputs.stages && 360 || 90 }}
    # The tests take containerd 1.6 and runc from Debian 12's apt sources. A test
    # node makes namespaces and cgroups, and needs a /tmp that is not an overlay.
    container:
      image: buildpack-deps:bookworm
      options: --privileged --cgroupns=host
      volumes: [/tmp]
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Let root use git in the runner's checkout
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/setup-go@v7
        with:
          go-version: 1.26.x
          check-latest: true
          cache-dependency-path: "**/go.sum"
      - name: Run the checks
        shell: bash
        env:
          STAGES: ${{ inputs.stages }}
        run: |
          read -ra stages <<<"$STAGES"
          .ci/run "${stages[@]}"
      - uses: actions/upload-artifact@v7
        if: always() && inputs.stages
        with:
          name: results
          path: bin/results
