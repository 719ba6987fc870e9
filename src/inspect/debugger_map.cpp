// Tells weft-gdb.py where things are, so that it works on a library without debug information and
// cannot fall out of step with a layout.
#include <fmt/format.h>

#include <cstddef>
#include <weft/inspect/dump.hpp>

#include "context/saved_frame.hpp"
#include "inspect/pools.hpp"
#include "inspect/tools.hpp"
#include "job/job.hpp"
#include "job/thread_jobs.hpp"

char weft_debugger_map[2048];

namespace weft::detail {

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Winvalid-offsetof"

std::size_t Waiter::offset_of_state() noexcept { return offsetof(Waiter, state_); }

void publish_debugger_map() {
  const auto address = [](const void* object) { return reinterpret_cast<std::uintptr_t>(object); };
  const Context context;
  const std::pair<const char*, std::uintptr_t> numbers[] = {
    {"roots", address(&newest_root)},
    {"pools", address(&known_pools().list)},
    {"pool.next", offsetof(KnownPool, next)},
    {"pool.face", offsetof(KnownPool, face)},
    {"pool.name", offsetof(KnownPool, name)},
    {"node.next", offsetof(Node, next)},
    {"node.children", offsetof(Node, children)},
    {"node.context", offsetof(Node, context)},
    {"node.kind", offsetof(Node, kind)},
    {"node.flags", offsetof(Node, flags)},
    {"node.waiter", offsetof(Node, waiter)},
    {"kind.job", static_cast<std::uintptr_t>(Node::Kind::job)},
    {"flag.cancelled", Node::cancelled},
    {"flag.finished", Node::finished},
    {"job.dispatcher", offsetof(JobNode, dispatcher)},
    {"context.elements", address(&ContextAccess::elements(context)) - address(&context)},
#if _GLIBCXX_USE_CXX11_ABI
    {"name.data", offsetof(Elements, name)},
    {"name.size", offsetof(Elements, name) + sizeof(char*)},
    {"name.present", offsetof(Elements, name) + sizeof(std::string)},
#endif
    {"waiter.state", Waiter::offset_of_state()},
    {"waiter.work", offsetof(Waiter, work)},
    {"waiter.waits_for", offsetof(Waiter, waits_for)},
    {"work.kind", offsetof(Work, kind)},
    {"strand.waiter", offsetof(Strand, waiter)},
    {"fiber.thread", offsetof(Fiber, thread)},
    {"fiber.sp", offsetof(Fiber, context.sp)},
    {"fiber.stack", offsetof(Fiber, context.stack)},
    {"stack.lowest", offsetof(Stack, lowest)},
    {"thread.strand", offsetof(Thread, strand)},
    {"thread.id", offsetof(Thread, id)},
    {"frame.size", saved_frame.size},
    {"frame.pc", saved_frame.return_address},
  };
  std::string json;
  for (const auto& [name, number] : numbers) json += fmt::format(R"(,"{}":{})", name, number);
  for (const SavedRegister& saved : saved_frame.registers) {
    json += fmt::format(R"(,"${}":{})", saved.name, saved.offset);
  }
  json.front() = '{';
  (json + '}').copy(weft_debugger_map, sizeof(weft_debugger_map) - 1);
}

#pragma GCC diagnostic pop

}  // namespace weft::detail
