#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <stdexcept>

#include "report.hpp"

namespace comparison {
namespace {

void run_gnuplot(const std::string& script) {
  std::signal(SIGPIPE, SIG_IGN);
  std::FILE* const pipe = popen("gnuplot", "w");
  if (pipe != nullptr) {
    std::fputs("set terminal pngcairo noenhanced size 900,520 font 'sans,11'\n", pipe);
    std::fputs(script.c_str(), pipe);
  }
  if (pipe == nullptr || pclose(pipe) != 0) {
    throw std::runtime_error{
        "--charts needs gnuplot with its pngcairo terminal (Debian: gnuplot-nox)"};
  }
}

std::string chart_script(const Table& table, const Setting& setting) {
  const Experiment& experiment = *table.experiment;
  std::string data;
  std::vector<std::string> plots;
  double bottom = INFINITY;
  double top = 0;
  for (const Variant* variant : table.rows) {
    // Its microseconds would flatten the rest.
    if (variant == &variants::thread && &experiment != &experiments::memory &&
        table.rows.size() > 1)
      continue;
    for (const Result& result : table.results) {
      if (result.of->variant != variant) continue;
      bottom = std::min(bottom, result.median / 1.5);
      top = std::max(top, result.median * 1.5);
      data += fmt::format("{} {} {} {}\n", result.of->size, result.median, result.least,
                          result.greatest);
    }
    data += "\n\n";
    const bool stackless = variant->family == Variant::Family::stackless;
    const std::size_t index = plots.size() / 2;
    const bool scheduled = variant == &variants::fiber || variant == &variants::task;
    plots.push_back(fmt::format(
        "$data index {} using 1:2 with linespoints lw 2 dt {} pt {} ps 1.2 lc rgb '{}' title {:?}",
        index, stackless ? 2 : 1, (stackless ? 6 : 7) + (scheduled ? 2 : 0), variant->colour,
        variant->label));
    plots.push_back(
        fmt::format("$data index {} using 1:3:(0):($4-$3) with vectors nohead lc rgb '{}' notitle",
                    index, variant->colour));
  }
  return fmt::format(
      R"($data << END
{data}END
set output '{id}.png'
set title {title:?} font 'sans,14'
set xlabel {x:?}
set ylabel {y:?}
set label {note:?} at screen 0.01,0.025 font 'sans,9' textcolor rgb '#505050'
set bmargin 5
set logscale xy
set format xy '%.10g'
set xtics ({ticks}) nomirror
set ytics nomirror
set xrange [{first}/1.15:{last}*1.15]
set yrange [{bottom}:{top}]
set grid lt 1 lc rgb '#e4e4e4'
set border 3
set key outside right top Left reverse
plot {plots}
)",
      fmt::arg("data", data), fmt::arg("bottom", bottom), fmt::arg("top", top),
      fmt::arg("id", experiment.id), fmt::arg("title", experiment.title),
      fmt::arg("x", experiment.size_name),
      fmt::arg("y", fmt::format("{}; lower is better", experiment.unit)),
      fmt::arg(
          "note",
          fmt::format("Solid: stackful. Dashed: stackless. Median and range of {} runs. {}, {}",
                      setting.repetitions, setting.cpu, setting.compiler)),
      fmt::arg("ticks", fmt::join(table.columns, ",")), fmt::arg("first", table.columns.front()),
      fmt::arg("last", table.columns.back()), fmt::arg("plots", fmt::join(plots, ", ")));
}

}  // namespace

void expect_gnuplot() { run_gnuplot(""); }

void draw_charts(Results results, const Setting& setting) {
  for (const Table& table : tables_of(results)) {
    if (table.columns.size() > 1) run_gnuplot(chart_script(table, setting));
  }
}

}  // namespace comparison
