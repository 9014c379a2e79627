name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  installs:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: tests/install

  build:
    strategy:
      matrix:
        include:
          - { os: ubuntu-22.04, name: x86_64-linux }
          - { os: ubuntu-22.04-arm, name: aarch64-linux }
          - { os: windows-latest, name: x86_64-windows }
          - { os: macos-latest, name: aarch64-macos }
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    env:
      NAME: kernpack-${{ github.ref_name }}-${{ matrix.name }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Build the command, the C library and the CMake package
        run: |
          cmake -S loader/c -B build -DCMAKE_BUILD_TYPE=Release
          cmake --build build --config Release
          cmake --install build --config Release --prefix "$NAME"
          cp README.md LICENSE-* "$NAME"
          mkdir -p dist "$NAME/share/man/man1"
          "$NAME/bin/kernpack" man > "$NAME/share/man/man1/kernpack.1"
          "$NAME/bin/kernpack" verify fixtures/packs
          tar -czf "dist/$NAME.tar.gz" "$NAME"
      - name: Build the wheel
        run: python -m pip wheel --no-deps --wheel-dir dist ./loader/python
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.name }}
          path: dist/*

  publish:
    needs: [installs, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum kernpack-* > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes kernpack-* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
