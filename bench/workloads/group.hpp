#pragma once

#include <weft/weft.hpp>

namespace bench {

/// Runs body(0) to body(n - 1), each on a fiber of its own, and waits for them.
template <class Body>
void group(int n, const Body& body) {
  weft::scope([&](weft::Scope& scope) {
    for (int i = 0; i < n; ++i) scope.launch([&body, i] { body(i); });
  });
}

}  // namespace bench
