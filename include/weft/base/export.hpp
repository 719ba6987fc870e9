#pragma once

/// Marks a name that libweft exports. Everything else in the library is hidden.
#define WEFT_API __attribute__((visibility("default")))

/// An exported function on a fast path: callers skip the PLT stub where the compiler can. It finds
/// the calling thread on entry, so not even link-time optimisation may inline it into code that
/// has since moved to another thread.
#if __has_attribute(noplt)
#define WEFT_HOT_API __attribute__((visibility("default"), noinline, noplt))
#else
#define WEFT_HOT_API __attribute__((visibility("default"), noinline))
#endif
