# What the suites for Rust, C and Python share. Source it in the repository's root.

root=$PWD
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$root/target}
# The crates that the suites make get the workspace's debug information, and so reuse most
# dependencies of its build.
export CARGO_PROFILE_DEV_DEBUG=line-tables-only
# The folder's name has a blank, so that every test also shows that such paths work.
work=$(mktemp -d "${TMPDIR:-/tmp}/kernpack suite.XXXXXX")
trap 'rm -rf "$work"' EXIT

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# expect PATTERN COMMAND...: the command succeeds, and prints a line that matches.
expect() {
    local output
    output=$("${@:2}" 2>&1) || fail "\`${*:2}\` failed:"$'\n'"$output"
    grep -qE -- "$1" <<<"$output" || fail "\`${*:2}\` printed no /$1/:"$'\n'"$output"
}

# expect_failure PATTERN COMMAND...: the command fails, and prints a line that matches.
expect_failure() {
    local output
    output=$("${@:2}" 2>&1) && fail "\`${*:2}\` succeeded:"$'\n'"$output"
    grep -qE -- "$1" <<<"$output" || fail "\`${*:2}\` printed no /$1/:"$'\n'"$output"
}

# expect_compiled COUNT: nvcc has compiled COUNT times since this was last called.
expect_compiled() {
    local count
    count=$(grep -c -- -gencode "$work/nvcc.log" || true)
    ((count == $1)) || fail "nvcc compiled $count times, not $1:"$'\n'"$(<"$work/nvcc.log")"
    : >"$work/nvcc.log"
}

# expect_launch_of_scale COMMAND...: an example loads all its modules, and launches the right instance
# of `ops::scale`. It ends there, since the fake driver cannot run that kernel.
expect_launch_of_scale() {
    local output
    : >"$work/driver.log"
    output=$(KERNPACK_FAKE_LOG=$work/driver.log "$@" 2>&1) && fail "\`$*\` succeeded"
    [[ $output != *skipped* ]] || fail "\`$*\` did not load a module:"$'\n'"$output"
    expect "^cuLaunchKernel .*kernel=_ZN3ops5scaleIfLi1EEEviPT_ result=801" cat "$work/driver.log" - <<<"$output"
}

# install_c_package PREFIX: installs the C libraries, the command and the CMake package.
install_c_package() {
    cmake -S "$root/loader/c" -B "$work/package" "${cargo_for_cmake[@]}" >/dev/null
    cmake --build "$work/package"
    cmake --install "$work/package" --prefix "$1" >/dev/null
}

# build_wheel FOLDER MATURIN_FLAG...: builds with the workspace's lock file and profile, so that it
# reuses most of that build.
build_wheel() {
    local tools
    tools=$("$root/tests/fetch" pytools)/bin
    cp "$root/Cargo.lock" "$root/loader/python"
    "$tools/maturin" build --quiet --manifest-path "$root/loader/python/Cargo.toml" \
        --config "$work/profile.toml" --interpreter "$tools/python" --out "$@"
}

# copy_rust_example EXAMPLE FOLDER: makes a crate outside the checkout that depends on the checkout.
copy_rust_example() {
    mkdir "$2"
    (cd "$1" && cp -r Cargo.toml build.rs src "$root/Cargo.lock" "$2" && { [[ ! -d kernels ]] || cp -r kernels "$2"; })
    sed -i -E "s|\"(\.\./)+|\"$root/|" "$2/Cargo.toml"
}

# The real nvcc runs behind a script that logs its calls. The caller's own settings are cleared.
cuda=$(tests/fetch cuda13)/nvidia/cu13
unset KERNPACK_ARCH CUDAARCHS TORCH_CUDA_ARCH_LIST CUDA_COMPUTE_CAP KERNPACK_CACHE_DIR CUDAHOSTCXX
export KERNPACK_TOOLKITS=$work/nvcc XDG_CACHE_HOME=$work/cache
export KERNPACK_TEST_CACHE=${cuda%/cuda13/*}
printf '#!/usr/bin/env bash\necho "$*" >>%q\nexec %q "$@"\n' "$work/nvcc.log" "$cuda/bin/nvcc" >"$work/nvcc"
chmod +x "$work/nvcc"
: >"$work/nvcc.log"

# The fake driver, under the names of the real one.
tests/build
mkdir "$work/driver"
export KERNPACK_LIBCUDA=$work/driver/libcuda.so.1 LD_LIBRARY_PATH=$work/driver
cp "$CARGO_TARGET_DIR/debug/deps/libkernpack_fake_driver.so" "$KERNPACK_LIBCUDA"
ln -s libcuda.so.1 "$work/driver/libcuda.so"

sed -n '/^\[profile\.dev\]/,$p' Cargo.toml >"$work/profile.toml"
cargo_for_cmake=(-DCMAKE_BUILD_TYPE=Debug -DCARGO_TARGET_DIR="$CARGO_TARGET_DIR" -DCARGO="$root/tests/toolkit/cargo-for-cmake")
