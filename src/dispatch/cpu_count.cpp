#include "dispatch/cpu_count.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "base/setting.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t most_workers = 4096;
constexpr std::size_t no_quota = SIZE_MAX;

enum class Cgroup { v1, v2 };

std::size_t affinity_cpus() {
  std::array<cpu_set_t, 8> mask{};  // the kernel refuses a mask too small for all its CPUs
  if (sched_getaffinity(0, sizeof mask, mask.data()) != 0) {
    return std::max(sysconf(_SC_NPROCESSORS_ONLN), 1L);
  }
  return CPU_COUNT_S(sizeof mask, mask.data());
}

bool lists_cpu_controller(const std::string& names) {
  return ("," + names + ",").find(",cpu,") != std::string::npos;
}

// The process's place in a hierarchy, from lines of the form "id:controllers:path".
std::optional<std::string> own_cgroup(const std::string& root, Cgroup version) {
  std::ifstream file{root + "/proc/self/cgroup"};
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(file, id, ':') && std::getline(file, controllers, ':') &&
         std::getline(file, path)) {
    if (version == Cgroup::v2 ? id == "0" : lists_cpu_controller(controllers)) return path;
  }
  return std::nullopt;
}

// mountinfo writes white space and backslashes in a path as three octal digits.
std::string unescape_mount_path(std::string path) {
  for (auto at = path.find('\\'); at != std::string::npos; at = path.find('\\', at + 1)) {
    path.replace(at, 4, 1,
                 static_cast<char>(std::strtol(path.substr(at + 1, 3).c_str(), nullptr, 8)));
  }
  return path;
}

std::size_t quota_of(const std::string& directory, Cgroup version) {
  std::int64_t quota = 0;  // no limit reads as "max" or -1
  std::int64_t period = 0;
  if (version == Cgroup::v2) {
    std::ifstream{directory + "/cpu.max"} >> quota >> period;
  } else {
    std::ifstream{directory + "/cpu.cfs_quota_us"} >> quota;
    std::ifstream{directory + "/cpu.cfs_period_us"} >> period;
  }
  return quota > 0 && period > 0 ? (quota - 1) / period + 1 : no_quota;
}

// The smallest quota that one line of mountinfo leads to.
std::size_t quota_under_mount(const std::string& root, const std::string& line) {
  const auto separator = line.find(" - ");
  if (separator == std::string::npos) return no_quota;
  std::string skipped;
  std::string type;
  std::string options;
  std::istringstream{line.substr(separator + 3)} >> type >> skipped >> options;
  if (type != "cgroup2" && (type != "cgroup" || !lists_cpu_controller(options))) return no_quota;
  const Cgroup version = type == "cgroup2" ? Cgroup::v2 : Cgroup::v1;

  // A container may have only a subtree mounted.
  std::string subtree;
  std::string mount_point;
  std::istringstream{line} >> skipped >> skipped >> skipped >> subtree >> mount_point;
  subtree = subtree == "/" ? "" : unescape_mount_path(subtree);
  const auto own = own_cgroup(root, version);
  if (!own || !(*own + "/").starts_with(subtree + "/")) return no_quota;

  const std::string top = root + unescape_mount_path(mount_point);
  std::size_t smallest = quota_of(top, version);
  for (auto path = own->substr(subtree.size()); !path.empty(); path.erase(path.rfind('/'))) {
    smallest = std::min(smallest, quota_of(top + path, version));
  }
  return smallest;
}

}  // namespace

std::optional<std::size_t> cgroup_cpu_limit(const std::string& root) {
  std::size_t smallest = no_quota;
  std::ifstream mounts{root + "/proc/self/mountinfo"};
  for (std::string line; std::getline(mounts, line);) {
    smallest = std::min(smallest, quota_under_mount(root, line));
  }
  return smallest == no_quota ? std::nullopt : std::optional{smallest};
}

std::size_t available_cpus(const std::string& root) {
  return std::min(affinity_cpus(), cgroup_cpu_limit(root).value_or(no_quota));
}

std::size_t default_worker_count() {
  const auto count = number_from_environment("WEFT_WORKERS", 1, most_workers, "use every CPU");
  return count ? *count : available_cpus();
}

}  // namespace weft::detail
