// Three programs in miniature, each using several features. mixed.go does the same.
#include <array>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <vector>
#include <weft/weft.hpp>

#include "harness.hpp"
#include "workloads/group.hpp"
#include "workloads/scramble.hpp"

namespace bench {
namespace {

constexpr std::chrono::minutes patience{1};

/// Each request asks four back ends at once, under a timeout, and is counted under a lock.
long gateway() {
  constexpr int clients = 64;
  constexpr std::uint64_t requests = 1'000;
  constexpr int backends = 4;
  struct Query {
    std::uint64_t key;
    weft::Channel<std::uint64_t>* reply;
  };
  using Queue = weft::Channel<Query>;
  std::array<Queue, backends> queues{Queue{64}, Queue{64}, Queue{64}, Queue{64}};
  weft::Mutex mutex;
  long served = 0;

  const auto serve = [&](std::uint64_t key) {
    std::array<std::uint64_t, backends> answers{};
    weft::with_timeout(patience, [&] {
      group(backends, [&](int i) {
        weft::Channel<std::uint64_t> reply{1};
        queues[i].send({key + 1, &reply});
        answers[i] = reply.receive().value();
      });
    });
    check(answers.front() != 0 && answers.front() == answers.back());
    const std::lock_guard lock{mutex};
    ++served;
  };
  weft::scope([&](weft::Scope& scope) {
    for (Queue& queue : queues) {
      scope.launch([&queue] {
        for (const Query& query : queue) query.reply->send(scramble(query.key, 16));
      });
    }
    group(clients, [&](int) {
      for (std::uint64_t key = 0; key < requests; ++key) serve(key);
    });
    for (Queue& queue : queues) queue.close();
  });
  check(served == clients * requests);
  return served;
}

/// Records of 64 bytes pass from one reader through four parsers to one writer.
long pipeline() {
  constexpr std::uint64_t records = 500'000;
  constexpr int parsers = 4;
  using Record = std::array<std::uint64_t, 8>;
  weft::Channel<Record> raw{128};
  weft::Channel<Record> parsed{128};
  std::uint64_t ids = 0;
  weft::scope([&](weft::Scope& scope) {
    scope.launch([&] {
      for (std::uint64_t id = 0; id < records; ++id) raw.send({id + 1});
      raw.close();
    });
    scope.launch([&] {
      group(parsers, [&](int) {
        for (Record& record : raw) {
          for (std::size_t i = 1; i < record.size(); ++i) record[i] = scramble(record[i - 1], 2);
          parsed.send(record);
        }
      });
      parsed.close();
    });
    for (const Record& record : parsed) {
      check(record.back() != 0);
      ids += record.front();
    }
  });
  check(ids == records * (records + 1) / 2);
  return records;
}

/// Four publishers send to 500 subscribers, each of which also watches for a stop and for silence.
long broadcast() {
  constexpr int publishers = 4;
  constexpr int subscribers = 500;
  constexpr int messages = 250;
  weft::SharedMutex roster;
  std::vector<weft::Channel<int>*> inboxes;
  weft::Latch joined{subscribers};
  weft::Event stop;

  const auto publish = [&] {
    joined.wait();
    for (int i = 0; i < messages; ++i) {
      const std::shared_lock lock{roster};
      for (weft::Channel<int>* inbox : inboxes) inbox->send(1);
    }
  };
  const auto subscribe = [&] {
    weft::Channel<int> inbox{8};
    {
      const std::lock_guard lock{roster};
      inboxes.push_back(&inbox);
    }
    joined.count_down();
    for (int received = 0; received < publishers * messages;) {
      weft::select(weft::on_receive(inbox, [&](std::optional<int> n) { received += n.value(); }),
                   weft::on_set(stop, [] { check(false); }),
                   weft::on_timeout(patience, [] { check(false); }));
    }
  };
  group(publishers + subscribers, [&](int who) { who < publishers ? publish() : subscribe(); });
  return long{publishers} * subscribers * messages;
}

const Workload gateway_workload{"gateway", timed(gateway)};
const Workload pipeline_workload{"pipeline", timed(pipeline)};
const Workload broadcast_workload{"broadcast", timed(broadcast)};

}  // namespace
}  // namespace bench
