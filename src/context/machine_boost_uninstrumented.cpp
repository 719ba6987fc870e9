// The switch on Boost.Context, for architectures that have no file in asm/.
// Uninstrumented, because the sanitizers have already been told of the switch when this runs.
#ifdef WEFT_CONTEXT_BOOST

#include <boost/context/detail/fcontext.hpp>

#include "context/float_modes.hpp"
#include "context/machine.hpp"
#include "context/switch.hpp"

namespace weft::detail {
namespace {

namespace fcontext = boost::context::detail;

// Boost hands the suspended side's stack pointer to the other side, which has to store it.
struct Hop {
  void** save;
  void* message;
  Entry entry = nullptr;
};

Hop land(fcontext::transfer_t transfer) noexcept {
  const Hop hop = *static_cast<Hop*>(transfer.data);
  if (hop.save != nullptr) *hop.save = transfer.fctx;
  return hop;
}

void* jump(void* resume, Hop hop) noexcept {
  // Boost keeps the modes on x86 only.
  const FloatModes modes = FloatModes::current();
  void* message = land(fcontext::jump_fcontext(resume, &hop)).message;
  modes.apply();
  return message;
}

void fiber_root(fcontext::transfer_t transfer) noexcept {
#if defined(__x86_64__) || defined(__aarch64__)
  *static_cast<void* volatile*>(__builtin_frame_address(0)) = nullptr;  // ends the chain of frames
#endif
  const Hop hop = land(transfer);
  const Exit exit = hop.entry(hop.message);
  jump(exit.to->sp, {nullptr, exit.message});
}

}  // namespace

extern "C" {

void* weft_switch(void** save, void* resume, void* message) noexcept {
  return jump(resume, {save, message});
}

void* weft_start(void** save, void* top, Entry entry, void* argument) noexcept {
  return jump(fcontext::make_fcontext(top, stack_bytes(0), fiber_root), {save, argument, entry});
}

[[gnu::alias("weft_switch")]] MachineSwitch weft_switch_bare, weft_jump_in, weft_jump_in_bare,
    weft_jump_out, weft_jump_out_bare;
[[gnu::alias("weft_start")]] MachineStart weft_start_bare;
}

}  // namespace weft::detail

#endif
