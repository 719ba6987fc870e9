// Plays random episodes side by side, and checks between rounds that nothing has been lost.
#include <execinfo.h>
#include <fmt/format.h>
#include <getopt.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <latch>
#include <random>
#include <thread>
#include <vector>

#include "fiber/thread.hpp"
#include "soak/episodes.hpp"
#include "support/process.hpp"

namespace weft::soak {
namespace {

using namespace std::chrono_literals;

constexpr unsigned seconds_until_hung = 60;

void play(Random random) noexcept {
  try {
    with_context(OnError{expect_explained}, [&] {
      const auto episode = [&] { episodes[random.below(episodes.size())](random.split()); };
      if (!random.one_in(4)) return episode();
      try_with_timeout(std::chrono::microseconds{16 << random.below(10)}, episode);
    });
  } catch (...) {
    expect_explained(std::current_exception());
  }
}

// One episode runs on this plain thread, and some others on fibers, of which it may serve one.
void play_from_thread(Random random) noexcept {
  try {
    EventLoop loop;
    with_context(OnError{expect_explained}, [&] {
      supervisor_scope([&](Scope& players) {
        for (unsigned left = random.below(6); left > 0; --left) {
          const Context context = random.one_in(8) ? loop : any_context(random);
          players.launch(context, [own = random.split()] { play(own); });
        }
        play(random.split());
        if (random.one_in(8)) players.cancel_children();
      });
    });
  } catch (...) {
    expect_explained(std::current_exception());
  }
}

void play_round(Random& random) {
  std::latch ready{1};
  std::vector<std::thread> threads;
  for (unsigned left = 1 + random.below(3); left > 0; --left) {
    threads.emplace_back([&ready, own = random.split()] {
      ready.wait();
      play_from_thread(own);
    });
  }
  const Mischief mischief{random};
  ready.count_down();
  for (std::thread& thread : threads) thread.join();
}

void print_descriptors() {
  for (const auto& entry : std::filesystem::directory_iterator{"/proc/self/fd"}) {
    fmt::print(stderr, "open: {}\n", std::filesystem::read_symlink(entry).string());
  }
}

void expect_nothing_left(std::size_t descriptors) {
  expect(shutdown(30s), "every job ends");
  detail::this_thread().stacks.flush();
  expect(detail::stack_counts().mapped == 0, "every stack is returned");
  const bool all_closed = test::descriptor_count() == descriptors;
  if (!all_closed) print_descriptors();
  expect(all_closed, "every descriptor is closed");
}

void soak(unsigned workers, std::uint64_t seed, std::chrono::duration<double> length) {
  setenv("WEFT_WORKERS", std::to_string(workers).c_str(), 1);
  setenv("WEFT_STALL_MS", "30000", 0);
  std::signal(SIGALRM, [](int) {
    std::signal(SIGALRM, [](int) { std::abort(); });
    alarm(10);
    std::fprintf(stderr, "%s\n", dump_fibers().c_str());  // this thread only waits for the others
    expect(false, "a round ends");
  });
  std::signal(SIGABRT, [](int) {
    std::array<void*, 64> frames;
    backtrace_symbols_fd(frames.data(), backtrace(frames.data(), frames.size()), STDERR_FILENO);
  });
  run([] {});
  expect(shutdown(30s), "the runtime stops");
  const std::size_t descriptors = test::descriptor_count();
  Random random{seed + workers};
  std::uint64_t rounds = 0;
  for (const auto end = now() + length; now() < end || rounds < 2; ++rounds) {
    alarm(seconds_until_hung);
    play_round(random);
    expect(live_tokens() == 0, "every message, closure and result is destroyed once");
    if (random.one_in(8)) expect_nothing_left(descriptors);
  }
  expect_nothing_left(descriptors);
  const Injected total = injected();
  fmt::print(
      "{:2} workers: {} rounds, {} fibers on cpu(), {} delays; failed {} mappings, {} threads and "
      "{} allocations\n",
      workers, rounds, dispatchers::cpu().counters().spawns, total.delays, total.failed_mappings,
      total.failed_threads, total.failed_allocations);
}

struct Options {
  double seconds = 60;
  std::uint64_t seed = std::random_device{}();
  std::vector<unsigned> workers{1, 2, 8, 64};
};

Options parse(int argc, char** argv) {
  constexpr std::array<option, 4> known{{{"seconds", required_argument, nullptr, 't'},
                                         {"seed", required_argument, nullptr, 's'},
                                         {"workers", required_argument, nullptr, 'w'},
                                         {}}};
  Options options;
  for (int which = 0; (which = getopt_long(argc, argv, "", known.data(), nullptr)) != -1;) {
    if (which == 't') options.seconds = std::stod(optarg);
    if (which == 's') options.seed = std::stoull(optarg);
    if (which == 'w') options.workers = {unsigned(std::stoul(optarg))};
    if (which == '?') throw std::invalid_argument{"option"};
  }
  if (optind != argc) throw std::invalid_argument{"argument"};
  return options;
}

}  // namespace
}  // namespace weft::soak

int main(int argc, char** argv) {
  weft::soak::Options options;
  try {
    options = weft::soak::parse(argc, argv);
  } catch (const std::logic_error&) {
    fmt::print(stderr, "Usage: weft-soak [--seconds 60] [--seed N] [--workers N]\n");
    return 2;
  }
  const std::chrono::duration<double> each{options.seconds / double(options.workers.size())};
  for (const unsigned workers : options.workers) {
    std::fflush(stdout);
    if (fork() == 0) {  // cpu() is sized once in each process
      weft::soak::soak(workers, options.seed, each);
      return 0;
    }
    int status = 1;
    wait(&status);
    if (status == 0) continue;
    if (WIFSIGNALED(status)) fmt::print("{}. ", strsignal(WTERMSIG(status)));
    fmt::print("Failed. To play the same episodes: --seed {} --workers {}\n", options.seed,
               workers);
    return 1;
  }
  fmt::print("Passed, with --seed {}\n", options.seed);
}
