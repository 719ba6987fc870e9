#include "stack/guard.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <mutex>

#include "base/check.hpp"
#include "base/immortal.hpp"
#include "base/kernel.hpp"
#include "stack/pages.hpp"
#include "stack/tools.hpp"

namespace weft::detail {
namespace {

constexpr int guard_install = 102;  // MADV_GUARD_INSTALL, which older headers lack

// By effect, since qemu-user reports success and installs nothing.
bool kernel_marks_guards() noexcept {
  if (under_valgrind()) return false;  // it would read the probe's path itself, and fault
  std::byte* page = map_pages(page_size());
  if (page == nullptr) return false;
  const bool faults = madvise(page, page_size(), guard_install) == 0 &&
                      syscall(SYS_faccessat, AT_FDCWD, page, F_OK) != 0 && errno == EFAULT;
  munmap(page, page_size());
  return faults;
}

bool set_access(const Stack& stack, int access) noexcept {
  return mprotect(stack.lowest - guard_bytes(), guard_bytes(), access) == 0;
}

// All mprotect guards. Each costs two mappings, and the application keeps half of the limit.
class Rotation {
 public:
  Rotation() {
    pthread_atfork([] { immortal<Rotation>().mutex_.lock(); },
                   [] { immortal<Rotation>().mutex_.unlock(); },
                   [] { immortal<Rotation>().mutex_.unlock(); });
  }

  bool add(Stack& stack) noexcept {
    const bool may_rotate = guards_rotate();
    const std::lock_guard lock{mutex_};
    const bool permanent = !may_rotate || permanent_ < permanent_budget_;
    if (!permanent && count_ >= rotating_budget_) {
      stack.guard.store(Guard::lifted, relaxed);
      return true;
    }
    // Even a rotating guard is made now, when a lack of mappings can still be thrown.
    if (!set_access(stack, PROT_NONE)) return false;
    stack.guard.store(permanent ? Guard::permanent : Guard::idle, relaxed);
    if (permanent) {
      ++permanent_;
    } else {
      place(stack, count_++);
    }
    return true;
  }

  void remove(Stack& stack) noexcept {
    const std::lock_guard lock{mutex_};
    const Guard guard = stack.guard.load(relaxed);
    if (guard == Guard::permanent) {
      set_access(stack, PROT_READ | PROT_WRITE);
      --permanent_;
    } else if (guard != Guard::lifted) {
      lift(stack);
    }
  }

  void rotate_to(Stack& stack) noexcept {
    const std::lock_guard lock{mutex_};
    bool room = count_ < rotating_budget_ || lift_one() || count_ < holders_.size();
    // The application may have used more than its half of the mappings: make do with fewer.
    while (room && !set_access(stack, PROT_NONE)) room = lift_one();
    if (!room) fatal("no mapping is left to guard a running fiber's stack; raise vm.max_map_count");
    place(stack, count_++);
  }

 private:
  bool lift_one() noexcept {
    for (std::size_t tried = 0; tried < count_; ++tried) {
      hand_ = (hand_ + 1) % count_;
      Guard expected = Guard::idle;
      if (holders_[hand_]->guard.compare_exchange_strong(expected, Guard::lifted, acq_rel)) {
        lift(*holders_[hand_]);
        return true;
      }
    }
    return false;
  }

  void lift(Stack& stack) noexcept {
    set_access(stack, PROT_READ | PROT_WRITE);
    place(*holders_[--count_], stack.rotation_index);
  }

  void place(Stack& stack, std::size_t index) noexcept {
    holders_[index] = &stack;
    stack.rotation_index = static_cast<std::uint32_t>(index);
  }

  std::mutex mutex_;
  std::array<Stack*, 4096> holders_;  // the first count_ have a rotating guard
  std::size_t count_ = 0;
  std::size_t hand_ = 0;
  std::size_t permanent_ = 0;
  const std::size_t budget_ = mapping_limit() / 4;
  const std::size_t rotating_budget_ = std::min(budget_ / 4, holders_.size());
  const std::size_t permanent_budget_ = budget_ - rotating_budget_;
};

}  // namespace

std::size_t guard_bytes() noexcept { return std::max<std::size_t>(65536, page_size()); }

bool guards_rotate() noexcept {
  static const bool rotate = !kernel_marks_guards();
  return rotate;
}

bool advise_guards(std::span<const iovec> ranges) noexcept {
  if (guards_rotate()) return false;
  return advise_together(ranges, guard_install) ||
         std::all_of(ranges.begin(), ranges.end(), [](const iovec& range) {
           return madvise(range.iov_base, range.iov_len, guard_install) == 0;
         });
}

bool protect_guard(Stack& stack) noexcept { return immortal<Rotation>().add(stack); }

void unprotect_guard(Stack& stack) noexcept { immortal<Rotation>().remove(stack); }

void rotate_guard_to(Stack& stack) noexcept {
  const ErrnoKeeper keeper;
  immortal<Rotation>().rotate_to(stack);
}

}  // namespace weft::detail
