#pragma once

/// Marks a name that libweft exports. Everything else in the library is hidden.
#define WEFT_API __attribute__((visibility("default")))

/// An exported function on a fast path: callers skip the PLT stub where the compiler can.
#if __has_attribute(noplt)
#define WEFT_HOT_API __attribute__((visibility("default"), noplt))
#else
#define WEFT_HOT_API WEFT_API
#endif
