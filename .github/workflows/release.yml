name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

jobs:
  checks:
    uses: ./.github/workflows/ci.yml
    with:
      stages: all

  publish:
    needs: checks
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v7
        with:
          # Go stamps the version from the tag.
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@v7
        with:
          go-version: 1.26.x
          check-latest: true
          cache: false
      - name: Build, and push the image
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          make release IMAGE="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/plegctl:$GITHUB_REF_NAME"
      - name: Publish the files
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file CHANGELOG.md bin/release/*
