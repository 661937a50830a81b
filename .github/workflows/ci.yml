name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version: 1.26.x
          check-latest: true
          cache-dependency-path: "**/go.sum"
      # The real-node tests need root. The runner's own Go caches are kept, so
      # that setup-go can save them.
      - name: Run every check
        run: sudo env "PATH=$PATH" "GOCACHE=$(go env GOCACHE)" "GOMODCACHE=$(go env GOMODCACHE)" CI=true bash .ci/run
      - name: Hand the caches back
        if: always()
        run: sudo chown -R "$USER" "$(go env GOCACHE)" "$(go env GOMODCACHE)"
