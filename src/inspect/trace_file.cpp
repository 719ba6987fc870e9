#include "inspect/trace_file.hpp"

#include <fcntl.h>
#include <fmt/compile.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "base/check.hpp"
#include "inspect/json.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t bytes_per_write = std::size_t{256} * 1024;
constexpr std::string_view end_of_array = "\n]\n";

/// For a few numbers and little text. Appending piece by piece would cost more than the formatting.
template <class Format, class... Values>
void append_short(std::string& text, const Format& format, Values... values) {
  std::array<char, 160> buffer;
  text.append(buffer.data(), fmt::format_to(buffer.data(), format, values...) - buffer.data());
}

}  // namespace

TraceFile::TraceFile(const std::string& path, std::size_t limit)
    : limit_{limit},
      process_{getpid()},
      descriptor_{open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NONBLOCK, 0666)} {
  text_ = fmt::format("[\n{{\"ph\":\"M\",\"pid\":{},\"name\":\"process_name\",\"args\":{{\"name\":",
                      process_);
  append_json_string(text_, program_invocation_short_name);
  text_ += "}}";
  if (descriptor_ >= 0 && flush()) return;
  const int error = errno;
  if (descriptor_ >= 0) close(descriptor_);
  throw std::system_error{
      error, std::generic_category(),
      fmt::format("WEFT_TRACE is {}: name a regular file that can be written, or unset it",
                  quoted(path))};
}

bool TraceFile::is_ours() const noexcept { return getpid() == process_; }

bool TraceFile::write(const TraceBatch& batch) {
  pid_t thread = batch.thread;
  std::string_view names = batch.names;
  for (const TraceEvent& event : batch.events) {
    if (full_) break;
    if (event.kind == TraceEvent::Kind::thread) thread = static_cast<pid_t>(event.number);
    add(event, names.substr(0, event.name_size), thread);
    names.remove_prefix(event.name_size);
    if (written_ + text_.size() >= limit_) {
      const std::string note = fmt::format(
          "the trace reached {} MiB, and all later events were dropped; raise WEFT_TRACE_LIMIT_MB",
          limit_ >> 20);
      add_note(event.time, thread, note);
      warn(note);
      full_ = true;
    }
    const bool due = full_ || text_.size() >= bytes_per_write || &event == &batch.events.back();
    if (due && !flush()) {
      warn("cannot write the trace, so all later events were dropped: " +
           std::generic_category().message(errno));
      full_ = true;
    }
  }
  return !full_;
}

void TraceFile::add(const TraceEvent& event, std::string_view name, pid_t thread) {
  const auto add_arrow = [&](char phase, std::string_view binding) {
    add_head(phase, event.time, thread);
    append_short(text_, FMT_COMPILE(R"(,"cat":"weft","name":"wake","id":{}{}}})"), event.number,
                 binding);
  };
  switch (event.kind) {
    case TraceEvent::Kind::thread:
      add_head('M', event.time, thread);
      text_ += R"(,"name":"thread_name","args":{"name":)";
      append_json_string(text_, name);
      text_ += "}}";
      break;
    case TraceEvent::Kind::begin:
      add_head('B', event.time, thread);
      text_ += R"(,"name":)";
      append_json_string(text_, name.empty() ? "fiber" : name);
      append_short(text_, FMT_COMPILE(R"(,"args":{{"job":"{:#x}")"),
                   reinterpret_cast<std::uintptr_t>(event.job));
      if (event.waited_for != nullptr) {
        text_ += R"(,"waited for":)";
        append_json_string(text_, event.waited_for);
      }
      text_ += "}}";
      if (event.number != 0) add_arrow('f', R"(,"bp":"e")");
      break;
    case TraceEvent::Kind::end:
      add_head('E', event.time, thread);
      text_ += '}';
      break;
    case TraceEvent::Kind::wake:
      add_arrow('s', "");
      break;
    case TraceEvent::Kind::wake_outside:  // an arrow can start only in a slice
      add_head('B', event.time, thread);
      text_ += R"(,"name":"[wake]"})";
      add_arrow('s', "");
      add_head('E', event.time + 1, thread);
      text_ += '}';
      break;
    case TraceEvent::Kind::dropped:
      dropped_ += event.number;
      add_note(event.time, thread, fmt::format("{} events were dropped here", event.number));
      break;
  }
}

void TraceFile::add_head(char phase, Nanos time, pid_t thread) {
  const Nanos since = time - origin_;
  const auto digit = [&](Nanos unit) { return static_cast<char>('0' + since / unit % 10); };
  append_short(text_, FMT_COMPILE(",\n{{\"ph\":\"{}\",\"ts\":{}.{}{}{},\"pid\":{},\"tid\":{}"),
               phase, since / microsecond, digit(100), digit(10), digit(1), process_, thread);
}

void TraceFile::add_note(Nanos time, pid_t thread, std::string_view text) {
  add_head('i', time, thread);
  text_ += fmt::format(R"(,"s":"t","name":"weft: {}"}})", text);
}

// Each write covers the closing bracket of the one before.
bool TraceFile::flush() {
  text_ += end_of_array;
  const auto put = [&](std::string_view text) {
    for (std::size_t done = 0; done < text.size();) {
      const ssize_t count = pwrite(descriptor_, text.data() + done, text.size() - done,
                                   static_cast<off_t>(written_ + done));
      if (count < 0) return false;
      done += static_cast<std::size_t>(count);
    }
    return true;
  };
  if (!put(text_)) {
    const int error = errno;
    if (ftruncate(descriptor_, static_cast<off_t>(written_)) == 0) put(end_of_array);
    errno = error;
    return false;
  }
  written_ += text_.size() - end_of_array.size();
  text_.clear();
  return true;
}

}  // namespace weft::detail
