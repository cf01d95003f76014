# Each day, tries patches on every pinned SGLang and vLLM release, and on any that is newer.
# To use it, copy it to .github/workflows/ in your repository, and set the two values under `env`.
name: patchkit matrix

on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:

env:
  # What pip installs. In your repository: git+ and the URL of patchkit's, then @ and a commit.
  PATCHKIT: .
  # A catalogue name, a patch's path, a folder of patches, or a manifest such as patchkit.toml.
  PATCHES: patches

permissions:
  contents: read

jobs:
  matrix:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install patchkit
        run: python -m pip install "$PATCHKIT"
      - name: Name the pinned releases
        id: pins
        run: echo "hash=$(patchkit snapshot list --json | sha256sum | cut -c-16)" >> "$GITHUB_OUTPUT"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/patchkit/snapshots
          key: patchkit-snapshots-${{ steps.pins.outputs.hash }}
          restore-keys: patchkit-snapshots-
      - name: Run the matrix
        run: patchkit matrix "$PATCHES" --latest --markdown "$GITHUB_STEP_SUMMARY" --junit matrix.xml
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: matrix
          path: matrix.xml
