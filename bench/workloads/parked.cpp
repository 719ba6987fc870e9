#include <fstream>
#include <string>
#include <weft/weft.hpp>

#include "harness.hpp"

namespace bench {
namespace {

double resident_and_page_table_bytes() {
  double kibibytes = 0;
  std::ifstream status{"/proc/self/status"};
  for (std::string word; status >> word;) {
    if ((word == "VmRSS:" || word == "VmPTE:") && status >> word) kibibytes += std::stod(word);
  }
  return kibibytes * 1024;
}

double bytes_for_each_waiting_fiber() {
  constexpr int count = 1'000'000;
  const double before = resident_and_page_table_bytes();
  weft::Latch started{count};
  weft::Event gate;
  return weft::scope([&](weft::Scope& scope) {
    for (int i = 0; i < count; ++i) {
      scope.launch([&] {
        started.count_down();
        gate.wait();
      });
    }
    started.wait();
    const double used = resident_and_page_table_bytes() - before;
    gate.set();
    return used / count;
  });
}

const Workload parked_workload{"parked", bytes_for_each_waiting_fiber};

}  // namespace
}  // namespace bench
