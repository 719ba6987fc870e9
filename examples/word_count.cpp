// Counts the words of every file under a directory, into an SQLite database.
//
//   walk --paths--> read on io() --texts--> count on cpu() --tallies--> write on one thread
//
// The channels are bounded, so a slow stage holds back those before it. Any failure cancels every
// stage, and the database keeps what it had.
#include <sqlite3.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <memory>
#include <string>
#include <system_error>
#include <thread>
#include <unordered_map>
#include <utility>
#include <weft/weft.hpp>

namespace {

namespace fs = std::filesystem;
using Tally = std::unordered_map<std::string, long>;

constexpr unsigned readers = 8;
constexpr std::size_t words_per_batch = 10'000;

/// Replaces the table `words` in one transaction. Closing it without commit() rolls that back.
class WordTable {
 public:
  explicit WordTable(const char* file) {
    sqlite3* database = nullptr;
    const int opened = sqlite3_open(file, &database);
    database_.reset(database);
    expect(opened == SQLITE_OK);
    execute(
        "BEGIN; DROP TABLE IF EXISTS words;"
        "CREATE TABLE words(word TEXT PRIMARY KEY, count INTEGER NOT NULL) WITHOUT ROWID");
    sqlite3_stmt* add = nullptr;
    expect(sqlite3_prepare_v2(database,
                              "INSERT INTO words VALUES(?1, ?2) "
                              "ON CONFLICT(word) DO UPDATE SET count = count + ?2",
                              -1, &add, nullptr) == SQLITE_OK);
    add_.reset(add);
  }

  void add(const std::string& word, long count) {
    expect(sqlite3_bind_text(add_.get(), 1, word.c_str(), -1, SQLITE_STATIC) == SQLITE_OK &&
           sqlite3_bind_int64(add_.get(), 2, count) == SQLITE_OK &&
           sqlite3_step(add_.get()) == SQLITE_DONE && sqlite3_reset(add_.get()) == SQLITE_OK);
  }

  void commit() { execute("COMMIT"); }

 private:
  void execute(const char* sql) {
    expect(sqlite3_exec(database_.get(), sql, nullptr, nullptr, nullptr) == SQLITE_OK);
  }

  void expect(bool ok) const {
    if (!ok) throw std::runtime_error{std::string{"SQLite: "} + sqlite3_errmsg(database_.get())};
  }

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> database_{nullptr, sqlite3_close};
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> add_{nullptr, sqlite3_finalize};
};

void walk(const fs::path& root, weft::Channel<fs::path>& paths) {
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator{root}) {
    // A broken link is a file that cannot be read, and reading it says so.
    if (entry.is_regular_file() || !entry.exists()) paths.send(entry.path());
  }
}

std::string read_file(const fs::path& path) {
  std::ifstream file{path, std::ios::binary};
  std::string text;
  std::array<char, 16384> block;
  while (file.read(block.data(), block.size()).gcount() > 0) {
    text.append(block.data(), static_cast<std::size_t>(file.gcount()));
    weft::check_cancelled();
  }
  if (!file.eof()) throw std::system_error{errno, std::generic_category(), path.string()};
  return text;
}

/// A word is a run of ASCII letters, in lower case.
void count_words(weft::Channel<std::string>& texts, weft::Channel<Tally>& tallies) {
  Tally batch;
  std::string word;
  for (std::string& text : texts) {
    text += ' ';
    for (const unsigned char letter : text) {
      if (std::isalpha(letter) != 0) {
        word += static_cast<char>(std::tolower(letter));
      } else if (!word.empty()) {
        ++batch[word];
        word.clear();
        if (batch.size() == words_per_batch) tallies.send(std::exchange(batch, {}));
      }
    }
  }
  tallies.send(std::move(batch));
}

long write_words(const char* database, weft::Channel<Tally>& tallies) {
  WordTable table{database};
  long total = 0;
  for (const Tally& batch : tallies) {
    for (const auto& [word, count] : batch) {
      table.add(word, count);
      total += count;
    }
  }
  table.commit();
  return total;
}

/// Runs `copies` of `work`, and closes `output` only if all of them succeed. So the last stage sees
/// the end of its input only after every earlier one has succeeded.
void launch_stage(weft::Scope& pipeline, const weft::Context& context, unsigned copies,
                  auto& output, auto work) {
  pipeline.launch(context, [=, &output] {
    weft::scope([&](weft::Scope& stage) {
      for (unsigned i = 0; i < copies; ++i) stage.launch(work);
    });
    output.close();
  });
}

long count_directory(const fs::path& root, const char* database) {
  const unsigned counters = std::max(std::thread::hardware_concurrency(), 1U);
  weft::ThreadPool database_thread{{.name = "sqlite", .core_threads = 1}};
  weft::Channel<fs::path> paths{256};
  weft::Channel<std::string> texts{counters};
  weft::Channel<Tally> tallies{4};

  return weft::scope([&](weft::Scope& pipeline) {
    launch_stage(pipeline, weft::dispatchers::io(), 1, paths, [&] { walk(root, paths); });
    launch_stage(pipeline, weft::dispatchers::io(), readers, texts, [&] {
      for (const fs::path& path : paths) texts.send(read_file(path));
    });
    launch_stage(pipeline, weft::dispatchers::cpu(), counters, tallies,
                 [&] { count_words(texts, tallies); });
    return weft::with_context(database_thread, [&] { return write_words(database, tallies); });
  });
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("usage: word_count DIRECTORY DATABASE\n", stderr);
    return 2;
  }
  try {
    std::printf("%ld words\n", weft::run([&] { return count_directory(argv[1], argv[2]); }));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "word_count: %s; nothing was committed\n", error.what());
    return 1;
  }
}
