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
