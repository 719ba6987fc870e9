// Unwinding and naming frames, through elfutils' libdw. That is loaded on first use, so that only a
// program that asks for a backtrace needs it or pays for it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace weft::detail {

/// A stack as it was at one moment. Unwinding reads nothing else, so any content is safe.
struct StackCopy {
  std::uintptr_t address = 0;  // of the first word
  std::vector<std::uintptr_t> words;
  std::uintptr_t program_counter = 0;
  std::vector<std::pair<int, std::uintptr_t>> registers;  // those that are known, by DWARF number
};

struct Unwound {
  std::vector<std::uintptr_t> calls;    // an address within each, innermost first
  std::vector<std::size_t> words_read;  // as indices
};

struct SourceFrame {
  std::string function;
  std::string file;  // empty without debug information
  int line = 0;
  std::string module;
  std::uintptr_t offset = 0;  // in the module
  bool in_libweft = false;
};

/// The code that was loaded when it was opened. Its calls need about a megabyte of stack.
class Symbols {
 public:
  static constexpr std::size_t most_calls = 200;

  static bool is_available() noexcept;
  /// Null if libdw is missing or cannot read this process.
  static std::unique_ptr<Symbols> open();
  virtual ~Symbols() = default;

  virtual Unwound unwind(const StackCopy&) = 0;
  /// The functions that were inlined at `address`, innermost first, and then the one that holds it.
  virtual std::vector<SourceFrame> frames_at(std::uintptr_t address) = 0;
  /// The mangled name of the function at `address`, or null.
  virtual const char* symbol_at(std::uintptr_t address) = 0;
};

std::string demangled(const char* name);

}  // namespace weft::detail
