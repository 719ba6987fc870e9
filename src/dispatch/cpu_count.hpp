// How many workers the process has CPUs for.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

namespace weft::detail {

/// The smallest CPU quota, rounded up, of this process's cgroups (v1 and v2) and their ancestors.
/// `root` is put in front of every path that is read.
std::optional<std::size_t> cgroup_cpu_limit(const std::string& root = {});

/// The CPUs that both the affinity mask and the cgroup quota allow; at least 1.
std::size_t available_cpus(const std::string& root = {});

/// WEFT_WORKERS if it is set, or else available_cpus().
/// Throws std::invalid_argument unless the variable is a number from 1 to 4096.
std::size_t default_worker_count();

}  // namespace weft::detail
