#include <array>
#include <weft/net.hpp>
#include <weft/weft.hpp>

using namespace std::chrono_literals;

extern "C" int work_and_stop() {
  weft::global_scope().launch(weft::Name{"left running"}, [] { weft::await_cancellation(); });
  const char echoed = weft::run([] {
    auto ends = weft::net::UnixStream::pair();
    auto writer = weft::spawn(weft::dispatchers::io(), [&] {
      weft::sleep_for(100us);
      ends.first.write_all("x");
    });
    std::array<char, 1> byte{};
    weft::with_timeout(1min, [&] { ends.second.read_exact(byte); });
    return byte[0];
  });
  return echoed == 'x' && weft::shutdown(1min);
}
