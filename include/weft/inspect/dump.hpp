// Seeing what every fiber is doing.
#pragma once

#include <cstddef>
#include <string>
#include <weft/base/export.hpp>

namespace weft {

/// What dump_fibers() shows.
struct DumpOptions {
  /// Backtraces need libdw at run time. Without them a dump is several times quicker.
  bool backtraces = true;
  /// How many different names to list for a group of fibers, 1 at least. The others are counted.
  std::size_t names_per_group = 8;
};

/// The job tree as text: each unfinished fiber's name, dispatcher, state and backtrace. Siblings
/// that differ only in name are shown once, with a count.
///
/// Any thread or fiber may call it while the program runs. Nothing is stopped, so the fibers are
/// seen one after another rather than at one instant. Not for signal handlers: use
/// dump_fibers_on_signal().
WEFT_API std::string dump_fibers(const DumpOptions& options = {});

/// From now on `signal`, such as SIGQUIT, writes a dump to stderr and the program carries on. A
/// thread of its own does that, so it works when every worker is stuck. This replaces the signal's
/// handler. Throws std::invalid_argument if the signal cannot be handled, or reports a fault.
WEFT_API void dump_fibers_on_signal(int signal);

}  // namespace weft

/// Where the runtime keeps what, as JSON. Only for the gdb script, which so needs no debug
/// information for the library.
extern "C" WEFT_API char weft_debugger_map[];
