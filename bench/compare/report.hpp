// The ways to show results.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "measure.hpp"

namespace comparison {

/// One experiment's results: a row for each variant, and a column for each size.
struct Table {
  const Result* find(const Variant&, long size) const;

  const Experiment* experiment;
  Results results;
  std::vector<const Variant*> rows;
  std::vector<long> columns;
};

std::vector<Table> tables_of(Results);

/// Three digits, and no exponent.
std::string figure_text(double);

std::string as_text(Results, const Setting&);
std::string as_json(Results, const Setting&);
std::string as_csv(Results, const Setting&);
std::string crossovers(Results);

/// Throws std::runtime_error unless gnuplot can draw charts.
void expect_gnuplot();
/// Draws one PNG file for each table that has several sizes, into the current directory.
void draw_charts(Results, const Setting&);

}  // namespace comparison
