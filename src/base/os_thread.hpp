// Starting the library's own threads.
#pragma once

#include <functional>
#include <string>
#include <thread>

namespace weft::detail {

/// Starts a named thread. Throws a std::system_error that names the limit that was reached.
std::thread start_thread(const std::string& name, std::function<void()> body);

/// True in a child that was forked after weft had started threads, which the child lacks.
bool threads_lost_to_fork() noexcept;

/// Throws a std::system_error with the remedy if threads_lost_to_fork().
void check_not_forked();

}  // namespace weft::detail
