#include <fmt/format.h>

#include <weft/io/error.hpp>

#include "base/immortal.hpp"

namespace weft {
namespace {

class IoCategory final : public std::error_category {
  const char* name() const noexcept override { return "weft.io"; }

  std::string message(int value) const override {
    switch (static_cast<IoError>(value)) {
      case IoError::end_of_stream:
        return "the stream ended early";
      case IoError::transfer_cut_short:
        return "an earlier read_exact or write_all was stopped part way; close the stream";
      case IoError::host_not_found:
        return "host not found";
      case IoError::lookup_failed:
        return "the name look-up failed";
    }
    return "unknown error";
  }
};

std::string_view remedy_for(std::error_code error) noexcept {
  if (error == std::errc::too_many_files_open) return " (raise RLIMIT_NOFILE)";
  if (error == std::errc::too_many_files_open_in_system) return " (raise fs.file-max)";
  if (error == std::errc::no_space_on_device) return " (raise fs.epoll.max_user_watches)";
  if (error == std::errc::resource_unavailable_try_again) {
    return " (if no thread could start, raise RLIMIT_NPROC or pids.max)";
  }
  if (error == std::errc::bad_file_descriptor) return " (the descriptor is closed)";
  return "";
}

}  // namespace

std::error_code make_error_code(IoError error) noexcept {
  return {static_cast<int>(error), detail::immortal<IoCategory>()};
}

void ErrorSink::report(std::error_code error, std::string_view action) const {
  if (code_ == nullptr) {
    throw std::system_error{error, fmt::format("weft: cannot {}{}", action, remedy_for(error))};
  }
  *code_ = error;
}

}  // namespace weft
