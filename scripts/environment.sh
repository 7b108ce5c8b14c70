# Sourced by scripts/try, scripts/test and .ci/run, with $root set to the checkout.

# Print the full path of the first named Python that is 3.14 or later. The second attempt is made outside the
# checkout, where a version manager does not require the version in .python-version.
find_python() {
    version_check='import sys; sys.version_info >= (3, 14) or sys.exit(1); print(sys.executable)'
    for name; do
        if "$name" -c "$version_check" 2>/dev/null || (cd / && "$name" -c "$version_check" 2>/dev/null); then
            return
        fi
    done
    echo "Error: found no Python 3.14 or later as $*: install one, or set PYTHON" >&2
    return 1
}

# Run `pip install` with these arguments in the checkout, and set $venv to the environment, which is created if missing.
# That is .venv, on 3.14 if available, because Ray needs it. PYTHON=python3.15 gives .venv-3.15 instead.
install_in_venv() {
    if [ -n "${PYTHON:-}" ]; then
        python=$(find_python "$PYTHON")
        venv=$root/.venv-$("$python" -c 'import sysconfig; print(sysconfig.get_python_version())')
    else
        python=$(find_python python3.14 python3.15 python3 python)
        venv=$root/.venv
    fi
    echo "Installing in $venv" >&2
    "$venv/bin/python" -c 'import pip' 2>/dev/null || "$python" -m venv "$venv"
    (cd "$root" && "$venv/bin/python" -m pip install --quiet --disable-pip-version-check "$@")
}
