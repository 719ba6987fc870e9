#include "inspect/symbols.hpp"

#include <cxxabi.h>

#include <cstdlib>

#if __has_include(<elfutils/libdwfl.h>)
#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <map>

namespace weft::detail {
namespace {

struct Libdw {
  void* handle = dlopen("libdw.so.1", RTLD_NOW | RTLD_LOCAL);
  bool complete = handle != nullptr;

  void* find(const char* name) noexcept {
    void* const function = complete ? dlsym(handle, name) : nullptr;
    complete = function != nullptr;
    return function;
  }

#define WEFT_IMPORT(name) decltype(&::name) name = reinterpret_cast<decltype(&::name)>(find(#name))
  WEFT_IMPORT(dwfl_begin);
  WEFT_IMPORT(dwfl_end);
  WEFT_IMPORT(dwfl_linux_proc_report);
  WEFT_IMPORT(dwfl_linux_proc_find_elf);
  WEFT_IMPORT(dwfl_build_id_find_debuginfo);
  WEFT_IMPORT(dwfl_report_end);
  WEFT_IMPORT(dwfl_attach_state);
  WEFT_IMPORT(dwfl_getthread_frames);
  WEFT_IMPORT(dwfl_thread_state_registers);
  WEFT_IMPORT(dwfl_thread_state_register_pc);
  WEFT_IMPORT(dwfl_frame_pc);
  WEFT_IMPORT(dwfl_addrmodule);
  WEFT_IMPORT(dwfl_module_info);
  WEFT_IMPORT(dwfl_module_getelf);
  WEFT_IMPORT(dwfl_module_addrname);
  WEFT_IMPORT(dwfl_module_nextcu);
  WEFT_IMPORT(dwarf_haspc);
  WEFT_IMPORT(dwarf_child);
  WEFT_IMPORT(dwarf_siblingof);
  WEFT_IMPORT(dwarf_tag);
  WEFT_IMPORT(dwarf_hasattr);
  WEFT_IMPORT(dwarf_attr_integrate);
  WEFT_IMPORT(dwarf_formstring);
  WEFT_IMPORT(dwarf_formudata);
  WEFT_IMPORT(dwarf_getsrc_die);
  WEFT_IMPORT(dwarf_getsrcfiles);
  WEFT_IMPORT(dwarf_filesrc);
  WEFT_IMPORT(dwarf_linesrc);
  WEFT_IMPORT(dwarf_lineno);
#undef WEFT_IMPORT
};

const Libdw& libdw() {
  static const Libdw loaded;
  return loaded;
}

std::string text_of(const char* text) { return text != nullptr ? text : ""; }

class DwarfSymbols final : public Symbols {
 public:
  ~DwarfSymbols() override { dw_.dwfl_end(session_); }

  bool attach() noexcept {
    // Debug files are looked for on this machine only, never on a debuginfod server.
    static const Dwfl_Callbacks files{dw_.dwfl_linux_proc_find_elf,
                                      dw_.dwfl_build_id_find_debuginfo, nullptr, nullptr};
    static constexpr Dwfl_Thread_Callbacks copied_stack{only_thread,   nullptr, read_word,
                                                        set_registers, nullptr, nullptr};
    session_ = dw_.dwfl_begin(&files);
    return session_ != nullptr && dw_.dwfl_linux_proc_report(session_, gettid()) == 0 &&
           dw_.dwfl_report_end(session_, nullptr, nullptr) == 0 &&
           dw_.dwfl_attach_state(session_, nullptr, getpid(), &copied_stack, this);
  }

  Unwound unwind(const StackCopy& stack) override {
    stack_ = &stack;
    unwound_ = {};
    // The callbacks must not throw through libdw, so they do not allocate.
    unwound_.calls.reserve(most_calls);
    unwound_.words_read.reserve(32 * most_calls);
    dw_.dwfl_getthread_frames(session_, 1, add_frame, this);
    return std::move(unwound_);
  }

  const char* symbol_at(std::uintptr_t address) override {
    Dwfl_Module* const module = module_at(address);
    return module != nullptr ? dw_.dwfl_module_addrname(module, address) : nullptr;
  }

  std::vector<SourceFrame> frames_at(std::uintptr_t address) override {
    Dwfl_Module* const module = module_at(address);
    if (module == nullptr) return {{.function = "", .file = "", .module = "", .offset = address}};
    SourceFrame frame;
    frame.module = text_of(dw_.dwfl_module_info(module, {}, {}, {}, {}, {}, {}, {}));
    Dwarf_Addr bias = 0;
    dw_.dwfl_module_getelf(module, &bias);
    frame.offset = address - bias;
    frame.in_libweft = module == module_at(reinterpret_cast<std::uintptr_t>(&libdw)) &&
                       module != module_at(getauxval(AT_ENTRY));

    std::vector<SourceFrame> frames;
    // Clang writes no table of address ranges, and libdw's own search relies on one.
    Dwarf_Die* unit = dw_.dwfl_module_nextcu(module, nullptr, &bias);
    while (unit != nullptr && dw_.dwarf_haspc(unit, address - bias) != 1) {
      unit = dw_.dwfl_module_nextcu(module, unit, &bias);
    }
    if (unit != nullptr) add_inlined(*unit, address - bias, frame, frames);
    const char* const symbol = dw_.dwfl_module_addrname(module, address);
    frame.function = text_of(symbol);
    if (frame.function.starts_with("_Z")) frame.function = demangled(symbol);
    frames.push_back(std::move(frame));
    return frames;
  }

 private:
  static pid_t only_thread(Dwfl*, void* self, void** thread) {
    return std::exchange(*thread, self) == nullptr ? 1 : 0;
  }

  static bool read_word(Dwfl*, Dwarf_Addr address, Dwarf_Word* word, void* argument) {
    auto& self = *static_cast<DwarfSymbols*>(argument);
    const std::size_t index = (address - self.stack_->address) / sizeof(std::uintptr_t);
    std::vector<std::size_t>& read = self.unwound_.words_read;
    if (index >= self.stack_->words.size() || read.size() == read.capacity()) return false;
    read.push_back(index);
    *word = self.stack_->words[index];
    return true;
  }

  static bool set_registers(Dwfl_Thread* thread, void* argument) {
    const auto& self = *static_cast<DwarfSymbols*>(argument);
    for (const auto& [number, value] : self.stack_->registers) {
      const Dwarf_Word word = value;
      if (!self.dw_.dwfl_thread_state_registers(thread, number, 1, &word)) return false;
    }
    self.dw_.dwfl_thread_state_register_pc(thread, self.stack_->program_counter);
    return true;
  }

  static int add_frame(Dwfl_Frame* frame, void* argument) {
    auto& self = *static_cast<DwarfSymbols*>(argument);
    Dwarf_Addr address = 0;
    bool is_exact = false;  // otherwise it is a return address, which lies after its call
    if (!self.dw_.dwfl_frame_pc(frame, &address, &is_exact)) return DWARF_CB_ABORT;
    if (self.module_at(address) == nullptr) return DWARF_CB_ABORT;
    self.unwound_.calls.push_back(is_exact ? address : address - 1);
    return self.unwound_.calls.size() < most_calls ? DWARF_CB_OK : DWARF_CB_ABORT;
  }

  Dwfl_Module* module_at(std::uintptr_t address) const {
    return dw_.dwfl_addrmodule(session_, address);
  }

  template <class Visit>
  void for_each_child(Dwarf_Die parent, Visit visit) const {
    Dwarf_Die child;
    for (int status = dw_.dwarf_child(&parent, &child); status == 0;
         status = dw_.dwarf_siblingof(&child, &child)) {
      visit(child);
    }
  }

  // A lambda's code is described inside the function that defines it, which does not contain it. So
  // the whole unit has to be searched.
  void collect_functions(const Dwarf_Die& parent, std::vector<Dwarf_Die>& functions) const {
    for_each_child(parent, [&](Dwarf_Die child) {
      const int tag = dw_.dwarf_tag(&child);
      if (tag == DW_TAG_subprogram &&
          (dw_.dwarf_hasattr(&child, DW_AT_low_pc) || dw_.dwarf_hasattr(&child, DW_AT_ranges))) {
        functions.push_back(child);
      }
      if (tag != DW_TAG_inlined_subroutine) collect_functions(child, functions);
    });
  }

  void collect_inlined(const Dwarf_Die& scope, Dwarf_Addr address,
                       std::vector<Dwarf_Die>& inlined) const {
    for_each_child(scope, [&](Dwarf_Die child) {
      if (dw_.dwarf_haspc(&child, address) != 1) return;
      collect_inlined(child, address, inlined);
      if (dw_.dwarf_tag(&child) == DW_TAG_inlined_subroutine) inlined.push_back(child);
    });
  }

  /// Leaves `frame` with the file and line of the function that they were all inlined into.
  void add_inlined(Dwarf_Die& unit, Dwarf_Addr address, SourceFrame& frame,
                   std::vector<SourceFrame>& frames) {
    if (Dwarf_Line* const line = dw_.dwarf_getsrc_die(&unit, address)) {
      frame.file = text_of(dw_.dwarf_linesrc(line, nullptr, nullptr));
      dw_.dwarf_lineno(line, &frame.line);
    }
    const auto [functions, is_new] = functions_.try_emplace(unit.addr);
    if (is_new) collect_functions(unit, functions->second);
    std::vector<Dwarf_Die> inlined;
    for (Dwarf_Die& function : functions->second) {
      if (inlined.empty() && dw_.dwarf_haspc(&function, address) == 1) {
        collect_inlined(function, address, inlined);
      }
    }
    Dwarf_Files* files = nullptr;
    dw_.dwarf_getsrcfiles(&unit, &files, nullptr);
    for (Dwarf_Die& call : inlined) {
      Dwarf_Attribute storage;
      const auto attribute = [&](unsigned name) {
        return dw_.dwarf_attr_integrate(&call, name, &storage);
      };
      const char* const mangled = dw_.dwarf_formstring(attribute(DW_AT_linkage_name));
      frame.function = mangled != nullptr ? demangled(mangled)
                                          : text_of(dw_.dwarf_formstring(attribute(DW_AT_name)));
      frames.push_back(frame);
      Dwarf_Word file = 0;
      Dwarf_Word line = 0;
      dw_.dwarf_formudata(attribute(DW_AT_call_file), &file);
      dw_.dwarf_formudata(attribute(DW_AT_call_line), &line);
      frame.file = text_of(dw_.dwarf_filesrc(files, file, nullptr, nullptr));
      frame.line = static_cast<int>(line);
    }
  }

  const Libdw& dw_ = libdw();
  Dwfl* session_ = nullptr;
  std::map<const void*, std::vector<Dwarf_Die>> functions_;  // of each unit
  const StackCopy* stack_ = nullptr;
  Unwound unwound_;
};

}  // namespace

bool Symbols::is_available() noexcept { return libdw().complete; }

std::unique_ptr<Symbols> Symbols::open() {
  if (!is_available()) return nullptr;
  auto symbols = std::make_unique<DwarfSymbols>();
  if (!symbols->attach()) return nullptr;
  return symbols;
}

}  // namespace weft::detail

#else

bool weft::detail::Symbols::is_available() noexcept { return false; }
std::unique_ptr<weft::detail::Symbols> weft::detail::Symbols::open() { return nullptr; }

#endif

std::string weft::detail::demangled(const char* name) {
  const std::unique_ptr<char, void (*)(void*)> plain{
      abi::__cxa_demangle(name, nullptr, nullptr, nullptr), std::free};
  return plain != nullptr ? plain.get() : name;
}
