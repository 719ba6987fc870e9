// Virtual time and chosen schedules, for your own tests.
#pragma once

#include <weft/sim/explore.hpp>
#include <weft/sim/run.hpp>
