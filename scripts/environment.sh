# Functions that set up virtual environments in the checkout. The other scripts source this file.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export PIP_DISABLE_PIP_VERSION_CHECK=1

# check_python INTERPRETER: prints the path of INTERPRETER, or fails if it is not Python 3.12 or later.
check_python() {
  "$1" -c 'import sys; print(sys.executable) if sys.version_info >= (3, 12) else sys.exit(1)' 2>/dev/null
}

# find_python VERSION...: prints the path of the first interpreter that is installed, such as python3.12, or fails.
find_python() {
  local version
  for version; do
    # A pyenv shim runs only the selected version. PYENV_VERSION selects another, and overrides .python-version.
    check_python "python$version" || PYENV_VERSION=$version check_python "python$version" || continue
    return 0
  done
  return 1
}

# run_if_changed STAMP_FILE FUNCTION INPUT_FILE...: calls FUNCTION, unless it has succeeded with the same input files.
run_if_changed() {
  local checksum
  checksum=$(cksum "${@:3}" | cksum)
  [ "$(cat "$1" 2>/dev/null)" != "$checksum" ] || return 0
  "$2" >&2
  echo "$checksum" >"$1"
}

# exit_with_error MESSAGE
exit_with_error() {
  echo "$1" >&2
  exit 1
}

# activate_environment EXTRAS: installs habitree with EXTRAS in .venv, unless it is up to date, and puts that on PATH.
# A new .venv uses $PYTHON if set, else the version in .python-version if installed, else any supported version.
activate_environment() {
  local venv=$root/.venv extras=$1
  run_if_changed "$venv/install-$extras.stamp" install_project "$root/pyproject.toml"
  PATH=$venv/bin:$PATH
}

# Reads `venv` and `extras` from activate_environment.
install_project() {
  local interpreter
  echo "Setting up $venv"
  if [ -x "$venv/bin/pip" ]; then
    check_python "$venv/bin/python" >/dev/null ||
      exit_with_error "$venv does not run Python 3.12 or later: delete it, and run this command again."
  else
    if [ -n "${PYTHON:-}" ]; then
      interpreter=$(check_python "$PYTHON") || exit_with_error "PYTHON=$PYTHON is not Python 3.12 or later."
    else
      interpreter=$(find_python "$(<"$root/.python-version")" 3 3.15 3.13 3.12) ||
        exit_with_error "habitree needs Python 3.12 or later: put it on PATH, or set PYTHON to its path."
    fi
    "$interpreter" -m venv "$venv"
  fi
  "$venv/bin/pip" install --quiet --editable "$root[$extras]"
}
