// What a test needs to know about how it is being run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace weft::test {

bool under_asan();
bool under_tsan();
bool under_emulator();

/// `count`, or a twentieth of it (at least 1) under a sanitizer or an emulator.
std::size_t scaled(std::size_t count);

/// scaled(count) for fibers that are alive at once, of which GCC 12's TSan allows only 8,128.
std::size_t scaled_fibers(std::size_t count);

/// This run's seed, which is random unless WEFT_SEED gives it. Printed on first use.
std::uint64_t seed();

/// The words that run `program`, behind the emulator if there is one.
std::vector<std::string> command_for(const std::string& program);

}  // namespace weft::test
