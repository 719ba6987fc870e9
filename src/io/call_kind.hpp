// Turning one system call into a source.
//
// A kind of call is a type with these static members:
//
//   name        what reports say that the caller waits for
//   action      completes "cannot ..." in an error's message
//   direction   which edges it waits for
//   on_stream   whether such calls take turns, so that their bytes do not interleave
//   weight      optional: about how many small reads take as long as one step
//   step(call)  makes one system call that does not block, and returns a Step
//   destination optional: where a call puts its bytes, if a worker may read ahead for it; its step
//               must then never ask for a pause
#pragma once

#include "io/watch_source.hpp"
#include "wait/wait.hpp"

namespace weft::detail {

// Every return that follows a system call is mispredicted, so each kind gets a wait of its own,
// with its step inlined.
template <class Kind>
struct CallSource : Kind {
  static constexpr auto attempt = Watch::attempt<Kind>;
  static constexpr auto enlist = Watch::enlist<Kind>;
  static constexpr auto withdraw = Watch::withdraw<Kind>;

  [[gnu::noinline]] static bool wait(Call& call) {
    Operation operation{nullptr, &call, nullptr, 0};
    return wait_for<CallSource>(this_thread_on_entry(), operation);
  }
};

template <class Kind>
inline constexpr CallKind kind_of{source_of<CallSource<Kind>>, CallSource<Kind>::wait, Kind::action,
                                  Kind::direction};

}  // namespace weft::detail
