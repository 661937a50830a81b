name: Nightly

on:
  schedule:
    - cron: 17 3 * * *
  workflow_dispatch:

permissions:
  contents: read

jobs:
  all:
    uses: ./.github/workflows/ci.yml
    with:
      stages: all

  vulnerabilities:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-go@v7
        with:
          go-version: 1.26.x
          check-latest: true
      - name: Check what plegctl and the library call
        run: go run golang.org/x/vuln/cmd/govulncheck@v1.10.0 ./...
