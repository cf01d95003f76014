# Sourced by the scripts beside it: goes to the checkout's top, and puts its .venv on PATH.
set -eu
cd "$(dirname "$0")/.."

# make_venv FOLDER STAMP REQUIREMENT...: builds FOLDER unless it was built from the same STAMP file.
make_venv() {
    folder=$1 stamp=$2
    shift 2
    cmp -s "$stamp" "$folder/built-from" && return
    echo "Setting up $folder ..." >&2
    "${PYTHON:-python3}" -m venv "$folder"
    "$folder/bin/python" -m pip install --disable-pip-version-check "$@" >&2
    cp "$stamp" "$folder/built-from"
}

make_venv .venv pyproject.toml --quiet --editable ".[dev]"
PATH="$PWD/.venv/bin:$PATH"
