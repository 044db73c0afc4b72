#!/usr/bin/env bash
# Builds the R package and runs R CMD check on it, with its tests and the manual's R examples.
# RETICULATE_PYTHON is a Python that has reticent[service]. `make test-r` sets it.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
: "${RETICULATE_PYTHON:?Set it to a Python that has reticent[service], or run make test-r.}"
own="$root/.venv-r"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

needs=("base>=4.3" bit64 "dplyr>=1.1" processx "reticulate>=1.40" "rlang>=1.1" "testthat>=3.2"
  "tidyselect>=1.2" withr)

is_suitable() {
  "$1" --vanilla -e 'for (need in strsplit(commandArgs(TRUE), ">="))' \
    -e 'stopifnot(packageVersion(need[1]) >= c(need, "0.0")[2])' "${needs[@]}" &> /dev/null
}

# R's package depends on compilers, which are most of the download. Nothing here is compiled.
set_up_r() {
  local create=(micromamba create --yes --quiet --prefix "$own" --override-channels -c conda-forge)
  rm -rf "$own"
  "${create[@]}" --dry-run --json "${needs[@]/#/r-}" > "$scratch/solved.json" ||
    { cat "$scratch/solved.json" >&2 && exit 1; }
  "$RETICULATE_PYTHON" - "$scratch/solved.json" > "$scratch/packages.txt" << 'PYTHON'
import json, re, sys

for each in json.load(open(sys.argv[1]))["actions"]["LINK"]:
    if not re.search("_impl_|-devel_|^sysroot_|^kernel-headers_|^libsanitizer", each["name"]):
        print(each["name"], each["version"], each["build"], sep="=")
PYTHON
  "${create[@]}" --no-deps --file "$scratch/packages.txt"
}

if ! is_suitable Rscript; then
  if ! is_suitable "$own/bin/Rscript"; then
    if ! command -v micromamba > /dev/null; then
      echo "There is no R with the packages that the check needs: ${needs[*]}." >&2
      echo "Install those, or install micromamba, and this script will set them up in .venv-r." >&2
      exit 1
    fi
    echo "== R, from conda-forge"
    set_up_r
  fi
  export PATH="$own/bin:$PATH" R_LIBS_USER="$own/lib/R/library"
fi

# The check would otherwise fetch CRAN's index, which it does not need.
mkdir -p "$scratch/repository/src/contrib"
touch "$scratch/repository/src/contrib/PACKAGES"
echo "options(repos = c(CRAN = 'file://$scratch/repository'))" > "$scratch/profile.R"
export R_PROFILE_USER="$scratch/profile.R" RETICENT_R_MANUAL="$root/docs/start/r.md"
export _R_CHECK_TESTS_NLINES_=0

cd "$scratch"
R CMD build "$root/r"
R CMD check --no-manual reticent_*.tar.gz
grep '^\[ FAIL' reticent.Rcheck/tests/testthat.Rout | tail -n 1 | tee tally.txt
if grep -Eq '^Status:.*(ERROR|WARNING)' reticent.Rcheck/00check.log ||
  ! grep -q 'FAIL 0 | WARN 0 | SKIP 0' tally.txt; then
  cat reticent.Rcheck/tests/testthat.Rout
  echo "The check has a warning, or a test warned or was skipped." >&2
  exit 1
fi
