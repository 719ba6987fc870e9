// An EventLoop inside a GLib main loop: fibers run on the thread that owns the user interface.
#include <glib-unix.h>

#include <chrono>
#include <cstdlib>
#include <iostream>
#include <string>
#include <thread>
#include <weft/weft.hpp>

namespace {

using namespace std::chrono_literals;

gboolean pump(gint /*fd*/, GIOCondition, gpointer loop) {
  static_cast<weft::EventLoop*>(loop)->run_pending();
  return G_SOURCE_CONTINUE;
}

// A GLib callback as a call that suspends.
void wait_until_glib_is_idle() {
  using Continuation = weft::Continuation<void>;
  weft::suspend<void>([](const Continuation& continuation) {
    g_idle_add_full(
        G_PRIORITY_DEFAULT_IDLE,
        [](gpointer data) {
          static_cast<Continuation*>(data)->resume();
          return gboolean{G_SOURCE_REMOVE};
        },
        new Continuation{continuation},
        [](gpointer data) { delete static_cast<Continuation*>(data); });
  });
}

// Like any call into a toolkit, it is right only inside the main loop.
void show(const std::string& text) {
  if (!g_main_context_is_owner(g_main_context_default())) std::abort();
  std::cout << text << '\n';
}

std::string slow_download() {
  std::this_thread::sleep_for(50ms);
  return "42 kB";
}

void download_with_spinner() {
  const auto spinner = weft::spawn([] {
    for (;; weft::sleep_for(20ms)) show("Downloading...");
  });
  const std::string size = weft::with_context(weft::dispatchers::io(), slow_download);
  wait_until_glib_is_idle();
  show("Downloaded " + size);
}

}  // namespace

int main() {
  GMainLoop* const main_loop = g_main_loop_new(nullptr, FALSE);
  weft::EventLoop ui;
  const guint watch = g_unix_fd_add(ui.fd(), G_IO_IN, pump, &ui);

  weft::OwnedScope window{ui};
  window.launch([&] {
    download_with_spinner();
    g_main_loop_quit(main_loop);
  });
  g_main_loop_run(main_loop);

  g_source_remove(watch);
  g_main_loop_unref(main_loop);
}
