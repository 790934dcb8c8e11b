# Shared by .ci/run and .ci/release, which run from the repository's root.

unset VIRTUAL_ENV PYTHONPATH IRISDEX_KERNEL
# The real eyes are for research only, so a clone may not have them. Their tests then skip.
[[ ! -d ../shared/data ]] || export IRISDEX_DATA=${IRISDEX_DATA-../shared/data}
root=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Installs those of these Debian packages that are missing.
need() {
  local package missing=()
  for package; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Acquire::Retries=3)
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  "${apt[@]}" update
  "${apt[@]}" install --no-install-recommends "${missing[@]}" >/dev/null
}

[[ $(realpath "$(command -v python3)") != /usr/bin/* ]] || need python3-dev python3-venv
if ! uv --version >/dev/null 2>&1; then
  python3 -m venv "$scratch/uv"
  "$scratch/uv/bin/pip" install --quiet uv
  PATH=$PATH:$scratch/uv/bin
fi

# c_build NAME CMAKE_OPTION...: builds the library and its tests, with warnings as errors.
c_build() {
  need build-essential cmake ninja-build
  cmake -S csrc -B "$scratch/$1" -GNinja --log-level=WARNING \
    -DIRISDEX_TESTS=ON -DIRISDEX_WERROR=ON "${@:2}"
  cmake --build "$scratch/$1" -- --quiet
}

# c_test NAME CTEST_OPTION...
c_test() {
  ctest --test-dir "$scratch/$1" --parallel "$(nproc)" --timeout 900 \
    --output-on-failure --no-tests=error "${@:2}"
}

# clean_env NAME PYTHON REQUIREMENT...: makes an environment outside the checkout.
clean_env() {
  uv venv --quiet --python "$2" "$scratch/$1"
  uv pip install --quiet --python "$scratch/$1" "${@:3}"
}

# Runs every step, even after one fails.
run_steps() {
  local step status failed=()
  for step; do
    printf '\n==== %s (at %d s) ====\n' "$step" "$SECONDS"
    set +e # not `||`, which would also let the step run on past its own errors
    (set -e && "step_$step")
    status=$?
    set -e
    ((status == 0)) || failed+=("$step")
  done
  printf '\n==== failed steps: %s (after %d s) ====\n' "${failed[*]:-none}" "$SECONDS"
  ((${#failed[@]} == 0))
}
