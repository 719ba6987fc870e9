#include <fmt/format.h>
#include <getopt.h>

#include <regex.h>
#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <stdexcept>

#include "report.hpp"

namespace comparison {
namespace {

constexpr const char* usage = R"(Usage: weft-compare [OPTION]...
Measures stackful against stackless suspension on this machine, in under a minute.

  --short            only the cost of a switch, in about a second
  --filter REGEX     only cases whose names match, such as '^depth/(weft|cxx20)/'
  --list             print the names of the cases, and measure nothing
  --repetitions N    runs of each case, from 1 to 25 (default 5)
  --json FILE        also write the results as JSON; with -, instead of the tables
  --csv FILE         the same as CSV
  --charts DIR       also draw PNG charts into DIR, with gnuplot
  --help             print this
)";

constexpr const char* short_filter =
    "^switch/(weft|weft-bare|boost|ucontext|thread|cxx20|machine)$|^depth/(weft|boost|cxx20)/"
    "(1|4|16)$|"
    "^yield-depth/.*/(1|4|16)$";

struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Options {
  bool is_short = false;
  bool list = false;
  int repetitions = 5;
  std::string filter;
  std::string json;
  std::string csv;
  std::string charts;
};

int parse_repetitions(std::string_view text) {
  int count = 0;
  if (std::from_chars(text.begin(), text.end(), count).ptr != text.end() || count < 1 ||
      count > 25) {
    throw UsageError{fmt::format("--repetitions takes a number from 1 to 25, not {:?}", text)};
  }
  return count;
}

Options parse(int argc, char** argv) {
  const option known[] = {
      {"short", no_argument, nullptr, 's'},
      {"filter", required_argument, nullptr, 'f'},
      {"list", no_argument, nullptr, 'l'},
      {"repetitions", required_argument, nullptr, 'r'},
      {"json", required_argument, nullptr, 'j'},
      {"csv", required_argument, nullptr, 'c'},
      {"charts", required_argument, nullptr, 'd'},
      {"help", no_argument, nullptr, 'h'},
      {},
  };
  Options options;
  for (int found = 0; (found = getopt_long(argc, argv, "h", known, nullptr)) != -1;) {
    switch (found) {
      case 's':
        options.is_short = true;
        break;
      case 'f':
        options.filter = optarg;
        break;
      case 'l':
        options.list = true;
        break;
      case 'r':
        options.repetitions = parse_repetitions(optarg);
        break;
      case 'j':
        options.json = optarg;
        break;
      case 'c':
        options.csv = optarg;
        break;
      case 'd':
        options.charts = optarg;
        break;
      case 'h':
        fmt::print("{}", usage);
        std::exit(0);
      default:
        throw UsageError{""};  // getopt_long() has named it
    }
  }
  if (optind < argc)
    throw UsageError{fmt::format("unexpected argument {:?}", std::string{argv[optind]})};
  if (!options.json.empty() && options.json == options.csv) {
    throw UsageError{"--json and --csv need different files"};
  }
  return options;
}

void keep_matching(Cases& cases, const std::string& filter) {
  regex_t pattern;
  if (regcomp(&pattern, filter.c_str(), REG_EXTENDED | REG_NOSUB) != 0) {
    throw UsageError{fmt::format("--filter {:?} is not an extended regular expression", filter)};
  }
  std::erase_if(cases, [&](const Case& what) {
    return regexec(&pattern, what.name().c_str(), 0, nullptr, 0) != 0;
  });
  regfree(&pattern);
  if (cases.empty())
    throw UsageError{fmt::format("no case matches {:?}; --list names them", filter)};
}

Cases all_cases() {
  Cases cases;
  add_unscheduled(cases);
#ifdef WEFT_COMPARE_ASSEMBLY
  add_registers(cases);
#endif
  add_rings(cases);
  add_trees(cases);
  add_scheduled(cases);

  using namespace experiments;
  const Experiment* const order[] = {&bare_switch, &ring,   &depth, &calls,       &live,
                                     &create,      &memory, &tree,  &yield_depth, &yield_live,
                                     &channel,     &spawn,  &launch};
  std::ranges::stable_sort(
      cases, {}, [&](const Case& what) { return std::ranges::find(order, what.experiment); });
  return cases;
}

void write_file(const std::string& path, const std::string& text, std::ios::openmode mode = {}) {
  if (path.empty()) return;
  if (path == "-") return fmt::print("{}", text);
  if (!(std::ofstream{path, mode} << text << std::flush)) {
    throw std::runtime_error{fmt::format("cannot write {:?}: {}", path, std::strerror(errno))};
  }
}

int run(const Options& options) {
  Cases cases = all_cases();
  if (options.is_short) keep_matching(cases, short_filter);
  keep_matching(cases, options.filter);
  if (options.list) {
    for (const Case& what : cases) fmt::print("{}\n", what.name());
    return 0;
  }

  // What cannot work fails before the measuring.
  write_file(options.json, "", std::ios::app);
  write_file(options.csv, "", std::ios::app);
  if (!options.charts.empty()) {
    expect_gnuplot();
    std::filesystem::create_directories(options.charts);
  }

  bool all_ran = true;
  const Setting setting = describe_setting(options.repetitions);
  const std::vector<Result> results = measure(cases, options.repetitions, all_ran);
  if (options.json != "-" && options.csv != "-") {
    fmt::print("{}{}", as_text(results, setting), options.is_short ? "" : crossovers(results));
  }
  write_file(options.json, as_json(results, setting));
  write_file(options.csv, as_csv(results, setting));
  if (!options.charts.empty()) {
    std::filesystem::current_path(options.charts);
    draw_charts(results, setting);
  }
  return all_ran ? 0 : 1;
}

}  // namespace
}  // namespace comparison

int main(int argc, char** argv) {
  try {
    return comparison::run(comparison::parse(argc, argv));
  } catch (const comparison::UsageError& error) {
    if (*error.what() != '\0') fmt::print(stderr, "weft-compare: {}\n", error.what());
    fmt::print(stderr, "Try 'weft-compare --help'.\n");
    return 2;
  } catch (const std::exception& error) {
    fmt::print(stderr, "weft-compare: {}\n", error.what());
    return 1;
  }
}
