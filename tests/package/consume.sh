#!/bin/bash
# Builds and runs the README's example outside the checkout, in one of the ways that users get weft.
# Usage: consume.sh WAY SOURCE_DIRECTORY BUILD_DIRECTORY
set -euxo pipefail
way=$1 source=$2 build=$3

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp -r "$source/tests/package/consumer" app
python3 "$source/tests/docs/extract.py" --first-program "$source/README.md" >app/main.cpp

with_cmake() {
  cmake -S app -B app/build -G Ninja -DCMAKE_EXPORT_COMPILE_COMMANDS=ON "$@"
  cmake --build app/build
  grep -- '-fstack-clash-protection.*app/main.cpp' app/build/compile_commands.json
  app/build/app
}

with_pkg_config() { # PREFIX [pkg-config option]
  local flags
  PKG_CONFIG_PATH=$(dirname "$(find "$1" -name weft.pc)")
  export PKG_CONFIG_PATH
  read -ra flags < <(pkg-config --cflags --libs "${@:2}" weft)
  [[ ${flags[*]} == *-fstack-clash-protection* ]]
  "$CXX" -std=c++20 app/main.cpp "${flags[@]}" -o app/app
  LD_LIBRARY_PATH=$(pkg-config --variable=libdir weft) app/app
}

installed() {
  cmake --install "$build" --prefix "$work/first"
  mv first moved
  with_cmake -DCMAKE_PREFIX_PATH="$work/moved" -DCMAKE_DISABLE_FIND_PACKAGE_fmt=ON
  with_pkg_config "$work/moved"
}

headers_alone() {
  find "$source/include" -name '*.hpp' -printf '%P\0' |
    xargs -0 -P "$(nproc)" -I{} "$CXX" -std=c++20 -Wall -Wextra -Werror -fsyntax-only \
      -I "$source/include" -include {} -x c++ /dev/null
}

deb() {
  cpack --config "$build/CPackConfig.cmake" -B "$work"
  dpkg-deb --field libweft-dev_*.deb Depends | grep libfmt
  dpkg-deb --extract libweft-dev_*.deb root
  with_cmake -DCMAKE_PREFIX_PATH="$work/root/usr"
}

fetch_content() {
  git init --quiet --initial-branch=main repository
  cp -r "$source"/{CMakeLists.txt,asm,cmake,include,src} repository
  git -C repository add --all
  git -C repository -c user.name=test -c user.email=test@example.invalid commit --quiet -m weft
  with_cmake -DWEFT_GIT_URL="file://$work/repository"
}

static_lto() { # and with no optional dependency to be found
  cmake -S "$source" -B static -G Ninja -DBUILD_SHARED_LIBS=OFF -DBUILD_TESTING=OFF \
    -DCMAKE_BUILD_TYPE=Release -DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON -DCMAKE_UNITY_BUILD=ON \
    -DCMAKE_DISABLE_FIND_PACKAGE_{GTest,benchmark,Boost,TBB,PkgConfig,Python3}=ON | grep Skipping
  cmake --build static --target weft
  cmake --install static --prefix "$work/prefix"
  [[ -z $(find prefix -name 'libweft.so*') ]]
  with_cmake -DCMAKE_PREFIX_PATH="$work/prefix" -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON
  with_pkg_config "$work/prefix" --static
}

"$way"
