#include "job/context.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>

#include "base/check.hpp"
#include "base/immortal.hpp"
#include "job/node.hpp"

namespace weft {
namespace detail {
namespace {

/// TSan sees the program's changes to a Context's reference count, but not the library's.
template <class T>
struct UnobservedAllocator {
  using value_type = T;  // NOLINT(readability-identifier-naming)

  UnobservedAllocator() = default;
  template <class U>
  UnobservedAllocator(UnobservedAllocator<U>) noexcept {}

  T* allocate(std::size_t count) { return std::allocator<T>{}.allocate(count); }
  void deallocate(T* memory, std::size_t count) noexcept {
    const Unobserved unobserved;
    std::allocator<T>{}.deallocate(memory, count);
  }
  void destroy(Elements* elements) noexcept {
    const Unobserved unobserved;
    elements->~Elements();
  }
};

std::shared_ptr<Elements> share_elements(Elements elements) {
  return std::allocate_shared<Elements>(UnobservedAllocator<Elements>{}, std::move(elements));
}

std::shared_ptr<const Elements> merge_elements(const std::shared_ptr<const Elements>& left,
                                               const std::shared_ptr<const Elements>& right) {
  if (left == nullptr || right == nullptr) return left == nullptr ? right : left;
  auto merged = share_elements(*right);
  if (!merged->name) merged->name = left->name;
  if (!merged->on_error) merged->on_error = left->on_error;
  for (const auto& element : left->keyed) {
    const auto same_key = [&](const auto& other) { return other.first == element.first; };
    if (std::ranges::none_of(right->keyed, same_key)) merged->keyed.push_back(element);
  }
  return merged;
}

std::string describe_failure(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const std::exception& error) {
    return quoted(error.what());
  } catch (...) {
    return "an exception that is not a std::exception";
  }
}

void print_failure(const Elements* elements, std::string_view event,
                   const std::exception_ptr& failure) noexcept {
  try {
    warn(fmt::format("{} {} {}", fiber_title(elements), event, describe_failure(failure)));
  } catch (const std::bad_alloc&) {
    warn("a fiber failed, and there is no memory to say more");
  }
}

const Context& context_here(Thread& thread) {
  const Node* const node = innermost_node(*thread.strand);
  return node != nullptr ? *node->context : default_context();
}

}  // namespace

Context ContextAccess::from(Elements elements) {
  Context context;
  context.elements_ = share_elements(std::move(elements));
  return context;
}

Context ContextAccess::merge(const Context& left, const Context& right) {
  Context merged;
  merged.dispatcher_ = (right.dispatcher_ != nullptr ? right : left).dispatcher_;
  merged.size_class_ = (right.size_class_ != Context::no_size_class ? right : left).size_class_;
  merged.affinity_ = (right.affinity_ != Context::Affinity::absent ? right : left).affinity_;
  merged.elements_ = merge_elements(left.elements_, right.elements_);
  return merged;
}

const Context& default_context() {
  struct Defaults {
    Context context = default_dispatcher() + StackSize{stack_bytes(default_size_class)} + Pinned{};
  };
  return immortal<Defaults>().context;
}

std::string fiber_title(const Elements* elements) {
  if (elements == nullptr || !elements->name) return "an unnamed fiber";
  return "fiber " + quoted(*elements->name);
}

void report_failure(const Elements* elements, const std::exception_ptr& failure) noexcept {
  try {
    if (elements != nullptr && elements->on_error && elements->on_error->handler) {
      return elements->on_error->handler(failure);
    }
  } catch (...) {
    if (const std::exception_ptr own = std::current_exception(); own != failure) {
      print_failure(elements, "has an OnError handler that threw", own);
    }
  }
  print_failure(elements, "failed with", failure);
}

Context context_with(const void* key, std::shared_ptr<const void> value) {
  return ContextAccess::from({.name = {}, .on_error = {}, .keyed = {{key, std::move(value)}}});
}

const void* find_in_context(const void* key) noexcept {
  const Node* const node = innermost_node(*this_thread_on_entry().strand);
  if (node == nullptr || node->elements() == nullptr) return nullptr;
  for (const auto& [candidate, value] : node->elements()->keyed) {
    if (candidate == key) return value.get();
  }
  return nullptr;
}

}  // namespace detail

using detail::ContextAccess;

Context::Context(Name name)
    : Context{ContextAccess::from({.name = std::move(name.value), .on_error = {}, .keyed = {}})} {}

Context::Context(StackSize size) : size_class_{detail::size_class_for(size.bytes)} {}

Context::Context(OnError on_error)
    : Context{ContextAccess::from(
          {.name = {}, .on_error = std::make_shared<OnError>(std::move(on_error)), .keyed = {}})} {}

std::string_view Context::name() const noexcept {
  return elements_ != nullptr && elements_->name ? *elements_->name : std::string_view{};
}

std::size_t Context::stack_size() const noexcept {
  return size_class_ == no_size_class ? 0 : detail::stack_bytes(size_class_);
}

Context operator+(const Context& left, const Context& right) {
  return ContextAccess::merge(left, right);
}

Context current_context() { return detail::context_here(detail::this_thread()); }

}  // namespace weft
