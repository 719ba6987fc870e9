// A timeline in the JSON form of the Trace Event Format, which Perfetto and chrome://tracing open.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "base/clock.hpp"

namespace weft::detail {

struct TraceEvent {
  enum class Kind : std::uint8_t {
    thread,        // the events that follow are of thread `number`, which has the name
    begin,         // of a slice with the name, at the head of arrow `number` unless that is 0
    end,           // of the innermost slice
    wake,          // the tail of arrow `number`
    wake_outside,  // the same, in no slice
    dropped,       // `number` events had no room
  };

  Nanos time;
  Kind kind;
  std::uint32_t number = 0;
  std::size_t name_size = 0;
  const void* job = nullptr;
  const char* waited_for = nullptr;
};

/// Some of one thread's events, in order.
struct TraceBatch {
  std::size_t bytes() const noexcept { return events.size() * sizeof(TraceEvent) + names.size(); }

  std::vector<TraceEvent> events;
  std::string names;  // of those events, back to back
  pid_t thread = 0;   // until an event says otherwise
};

/// The file is whole JSON after every write, so it can be opened while the program runs or hangs,
/// and after it has been killed.
class TraceFile {
 public:
  /// Throws std::system_error if it cannot write there.
  TraceFile(const std::string& path, std::size_t limit);

  /// Returns false once the file takes no more, which it has then said.
  bool write(const TraceBatch&);

  /// Takes no more, so that the end of the process cannot cut a write short.
  void seal() noexcept { full_ = true; }

  /// Whether the caller is the process that opened it, not a forked child.
  bool is_ours() const noexcept;
  std::uint64_t dropped() const noexcept { return dropped_; }

 private:
  void add(const TraceEvent&, std::string_view name, pid_t thread);
  void add_head(char phase, Nanos time, pid_t thread);
  void add_note(Nanos time, pid_t thread, std::string_view text);
  bool flush();

  const std::size_t limit_;
  const Nanos origin_ = monotonic_now();
  const pid_t process_;
  const int descriptor_;
  std::size_t written_ = 0;
  std::uint64_t dropped_ = 0;
  bool full_ = false;
  std::string text_;  // not written yet
};

}  // namespace weft::detail
