// How calls on descriptors fail.
#pragma once

#include <string_view>
#include <system_error>
#include <type_traits>
#include <weft/base/export.hpp>

namespace weft {

/// The failures that have no errno value. Compare a std::error_code with them.
enum class IoError {
  end_of_stream = 1,   ///< read_exact() met the end before its buffer was full
  transfer_cut_short,  ///< an earlier read_exact() or write_all() was stopped part way
  host_not_found,      ///< the name has no address
  lookup_failed,       ///< the resolver gave no answer; a later try may work
};

/// Lets an IoError convert to std::error_code.
WEFT_API std::error_code make_error_code(IoError) noexcept;

/// The last parameter of a call that can fail. Leave it out, and the call throws std::system_error.
/// Pass a std::error_code, and the call sets or clears that instead. Either way it can throw
/// Cancelled.
class WEFT_API ErrorSink {
 public:
  /// Errors are thrown.
  ErrorSink() noexcept = default;
  /// Errors are stored in `code`, which it clears now and which must outlive the call.
  ErrorSink(std::error_code& code) noexcept : code_{&code} { code.clear(); }

  /// Stores or throws `error`. The message says that weft cannot do `action`.
  void report(std::error_code error, std::string_view action) const;

 private:
  std::error_code* code_ = nullptr;
};

}  // namespace weft

/// Lets an IoError be compared with a std::error_code.
template <>
struct std::is_error_code_enum<weft::IoError> : std::true_type {};
