// Starting the library's own threads.
#pragma once

#include <functional>
#include <string>
#include <thread>

namespace weft::detail {

/// Starts a named thread. Throws a std::system_error that names the limit that was reached.
std::thread start_thread(const std::string& name, std::function<void()> body);

/// True in a child that was forked while weft had threads, which the child lacks.
bool threads_lost_to_fork() noexcept;

/// Throws a std::system_error with the remedy if threads_lost_to_fork().
void check_not_forked();

/// The same, but it aborts. For code that cannot throw, and would wait for a thread that is gone.
void expect_not_forked() noexcept;

}  // namespace weft::detail
