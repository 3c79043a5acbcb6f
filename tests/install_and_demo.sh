#!/usr/bin/env bash
# Install from a wheel and from the git URL of the last commit, and run the demo outside the repository.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT
cp "$repository/.python-version" "$temporary_directory"
cd "$temporary_directory"

install_and_run_demo() {
    env/bin/pip install --quiet --no-compile "$1"
    env/bin/scmingle demo --out "$2"
    test -s "$2/scores.csv"
}

"${PYTHON:-python3}" -m venv env
env/bin/pip wheel --quiet --no-deps "$repository"
install_and_run_demo ./scmingle_tools-*.whl from-wheel
test -f env/lib/python*/site-packages/scmingle/py.typed
test -f env/lib/python*/site-packages/scmingle/_io/report.html

# The environment has no extras, so this must fail and print the command that installs one.
(env/bin/python -c "import scmingle; scmingle.datasets.pbmc_facs()" 2>&1 || true) | grep -F "pip install '.[datasets]'"

env/bin/pip uninstall --quiet --yes scmingle-tools
install_and_run_demo "git+file://$repository" from-git
