#include "report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iomanip>
#include <sstream>

namespace comparison {
namespace {

constexpr double wide_spread = 0.2;

std::string table_text(const Table& table) {
  const Experiment& experiment = *table.experiment;
  std::string text = fmt::format("\n{}: {}\n", experiment.title, experiment.unit);
  if (!experiment.size_name.empty()) {
    text += fmt::format("  {:>26}{:>8}\n", experiment.size_name, fmt::join(table.columns, " "));
  }
  for (const Variant* variant : table.rows) {
    std::string line = fmt::format("  {:<26}", variant->label);
    for (const long size : table.columns) {
      const Result* const result = table.find(*variant, size);
      line += fmt::format("{:>8}{}", result != nullptr ? figure_text(result->median) : "-",
                          result != nullptr && result->spread() > wide_spread ? '~' : ' ');
    }
    text += line.erase(line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

std::string csv_field(std::string_view text) {
  std::ostringstream field;
  field << std::quoted(text, '"', '"');
  return field.str();
}

}  // namespace

const Result* Table::find(const Variant& variant, long size) const {
  const auto found = std::ranges::find_if(results, [&](const Result& result) {
    return result.of->variant == &variant && result.of->size == size;
  });
  return found != results.end() ? &*found : nullptr;
}

std::vector<Table> tables_of(Results results) {
  std::vector<Table> tables;
  for (const Result& result : results) {
    if (tables.empty() || tables.back().experiment != result.of->experiment) {
      tables.push_back({result.of->experiment, {&result, 0}, {}, {}});
    }
    Table& table = tables.back();
    table.results = {table.results.data(), table.results.size() + 1};
    if (std::ranges::count(table.rows, result.of->variant) == 0)
      table.rows.push_back(result.of->variant);
    if (std::ranges::count(table.columns, result.of->size) == 0)
      table.columns.push_back(result.of->size);
    std::ranges::sort(table.columns);
  }
  return tables;
}

std::string figure_text(double figure) {
  return fmt::format("{:.{}f}", figure, figure < 9.995 ? 2 : figure < 99.95 ? 1 : 0);
}

std::string as_text(Results results, const Setting& setting) {
  std::string text = fmt::format(
      "{}, {}\nMedians of {} runs. ~ marks runs that spread over more than {:.0f}% of theirs.\n",
      setting.cpu, setting.compiler, setting.repetitions, 100 * wide_spread);
  for (const Table& table : tables_of(results)) text += table_text(table);
  return text;
}

std::string as_json(Results results, const Setting& setting) {
  std::vector<std::string> objects;
  for (const Result& result : results) {
    const Case& what = *result.of;
    objects.push_back(fmt::format(
        R"(  {{"experiment": {:?}, "variant": {:?}, "size": {}, "unit": {:?}, "median": {:.3f}, )"
        R"("least": {:.3f}, "greatest": {:.3f}, "spread": {:.3f}, "repetitions": {}, "cpu": {:?}, )"
        R"("compiler": {:?}}})",
        what.experiment->id, what.variant->id, what.size, what.experiment->unit, result.median,
        result.least, result.greatest, result.spread(), setting.repetitions, setting.cpu,
        setting.compiler));
  }
  return fmt::format("[\n{}\n]\n", fmt::join(objects, ",\n"));
}

std::string as_csv(Results results, const Setting& setting) {
  std::string text =
      "experiment,variant,size,unit,median,least,greatest,spread,repetitions,cpu,compiler\n";
  for (const Result& result : results) {
    const Case& what = *result.of;
    text += fmt::format("{},{},{},{},{:.3f},{:.3f},{:.3f},{:.3f},{},{},{}\n", what.experiment->id,
                        what.variant->id, what.size, what.experiment->unit, result.median,
                        result.least, result.greatest, result.spread(), setting.repetitions,
                        csv_field(setting.cpu), csv_field(setting.compiler));
  }
  return text;
}

}  // namespace comparison
