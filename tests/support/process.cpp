#include "support/process.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <stdexcept>
#include <string>

namespace weft::test {
namespace {

std::size_t status_field(const std::string& key) {
  std::ifstream status{"/proc/self/status"};
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(key)) return std::stoull(line.substr(key.size()));
  }
  throw std::runtime_error{"/proc/self/status has no " + key};
}

}  // namespace

std::size_t resident_bytes() { return status_field("VmRSS:") * 1024; }
std::size_t page_table_bytes() { return status_field("VmPTE:") * 1024; }
std::size_t address_space_bytes() { return status_field("VmSize:") * 1024; }
std::size_t thread_count() { return status_field("Threads:"); }

std::size_t descriptor_count() {
  const auto listed = std::distance(std::filesystem::directory_iterator{"/proc/self/fd"}, {});
  return listed - 1;  // the listing's own
}

std::size_t mapping_count() {
  std::ifstream maps{"/proc/self/maps"};
  return std::count(std::istreambuf_iterator<char>{maps}, {}, '\n');
}

}  // namespace weft::test
