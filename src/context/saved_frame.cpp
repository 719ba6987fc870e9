#include "context/saved_frame.hpp"

#ifdef WEFT_CONTEXT_BOOST
#include <boost/version.hpp>
#endif

namespace weft::detail {

#if defined(__x86_64__) && !defined(WEFT_CONTEXT_BOOST)
constexpr SavedRegister saved_registers[] = {{"rbp", 6, 48},  {"rbx", 3, 40},  {"r12", 12, 32},
                                             {"r13", 13, 24}, {"r14", 14, 16}, {"r15", 15, 8}};
const SavedFrame saved_frame{64, 56, saved_registers, 7};
#elif defined(__x86_64__) && BOOST_VERSION >= 108100
constexpr SavedRegister saved_registers[] = {{"rbp", 6, 56},  {"rbx", 3, 48},  {"r12", 12, 16},
                                             {"r13", 13, 24}, {"r14", 14, 32}, {"r15", 15, 40}};
const SavedFrame saved_frame{72, 64, saved_registers, 7};
#elif defined(__aarch64__) && !defined(WEFT_CONTEXT_BOOST)
constexpr SavedRegister saved_registers[] = {{"x29", 29, 160}, {"x30", 30, 168}, {"x19", 19, 80},
                                             {"x20", 20, 88},  {"x21", 21, 96},  {"x22", 22, 104},
                                             {"x23", 23, 112}, {"x24", 24, 120}, {"x25", 25, 128},
                                             {"x26", 26, 136}, {"x27", 27, 144}, {"x28", 28, 152}};
const SavedFrame saved_frame{176, 168, saved_registers, 31};
#else
const SavedFrame saved_frame{};
#endif

}  // namespace weft::detail
