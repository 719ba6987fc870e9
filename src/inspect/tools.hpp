// Starting the tools that the environment asks for. Each throws std::invalid_argument for a bad
// setting, and may then be called again.
#pragma once

namespace weft::detail {

struct Work;

void configure_stall_report();
void configure_stack_report();
void configure_trace();
void publish_debugger_map();

/// Has `job` measured, if measure_stack_use() has been called.
void measure_if_asked(Work& job) noexcept;

}  // namespace weft::detail
