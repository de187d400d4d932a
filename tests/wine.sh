#!/bin/sh
# Runs pytest on a Windows Python under Wine; the arguments go to pytest. Needs wine and micromamba.
# The first run installs that Python and the test dependencies into $WINE_HOME.
set -eu
cd "$(dirname "$0")/.."
home=${WINE_HOME:-$PWD/.venv-wine}
python=$home/python

for program in wine micromamba; do
    command -v $program >/dev/null || { echo "$program is needed, and is not on PATH" >&2; exit 2; }
done
export WINEPREFIX="$home/prefix" WINEDEBUG=-all LANG=C.UTF-8 WINEDLLOVERRIDES="mscoree=;mshtml="

if [ ! -e "$home/installed" ]; then
    rm -rf "$python" "$WINEPREFIX"
    CONDA_OVERRIDE_WIN=10 micromamba create --yes --prefix "$python" --platform win-64 \
        --channel conda-forge python=3.11
    rm -rf "$python/lib"  # a POSIX lib/ would hide Lib/
    # pip reads environment markers for this machine, so colorama is named.
    "${PYTHON:-python3}" -m pip install --quiet --target "$python/Lib/site-packages" --no-compile \
        --platform win_amd64 --python-version 3.11 --only-binary=:all: \
        black click libcst orjson pyflakes \
        attrs colorama h5py hypothesis jsonschema lmdb nbformat 'numpy<2' pytest pyyaml
    wineboot --init
    wine winecfg -v win10
    touch "$home/installed"
fi

winepath -w codemods >"$python/Lib/site-packages/safeify.pth"
WINEPATH="$(winepath -w "$python");$(winepath -w "$python/Library/bin")"
# numpy and h5py need the C runtime that comes with this Python.
export WINEPATH WINEDLLOVERRIDES="$WINEDLLOVERRIDES;ucrtbase=n,b"

mkdir -p "$home/linked/project" "$home/linked/outside"
ln -sfn ../outside "$home/linked/project/link"
FOLDER_WITH_JUNCTION=$(winepath -w "$home/linked")
export FOLDER_WITH_JUNCTION

# Python under Wine cannot start on a terminal's or a file's descriptors, so it gets a pipe.
{ wine "$python/python.exe" -m pytest -p no:cacheprovider "$@" </dev/null 2>&1 && code=0 || code=$?
  echo $code >"$home/exit-code"; } | cat
exit "$(cat "$home/exit-code")"
