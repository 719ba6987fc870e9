"""Tests an example server from another process, over loopback. Usage: servers.py PROGRAM"""

import re
import resource
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path


class Server:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        assert process.stdout
        self.process = process
        self.output = process.stdout
        self.port = int(self.output.readline().rsplit(":")[-1])

    def connect(self) -> socket.socket:
        return socket.create_connection(("127.0.0.1", self.port), timeout=20)

    def sockets(self) -> int:
        """Each worker also opens a poller on first use, which it keeps."""
        listing = subprocess.run(["ls", "-l", f"/proc/{self.process.pid}/fd"],
                                 capture_output=True, text=True, check=False).stdout
        return listing.count("socket:")

    def resident_kib(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text("utf-8")
        return int(re.findall(r"VmRSS:\s*(\d+)", status)[0])


def eventually(condition: Callable[[], bool]) -> None:
    give_up = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.02)


def check_echo_server(server: Server) -> None:
    count = 10_000
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    assert most > count + 1000, "this test needs a higher RLIMIT_NOFILE"
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    sockets, start = server.sockets(), server.resident_kib()

    clients = [server.connect() for _ in range(count)]
    for repeats in 1, 400:
        messages = [f"<{i} {repeats}>".encode() * repeats for i in range(count)]
        for client, message in zip(clients, messages):
            client.sendall(message)
        for client, message in zip(clients, messages):
            with client.makefile("rb") as reader:
                assert reader.read(len(message)) == message
    assert server.sockets() == sockets + count
    peak = server.resident_kib()

    for client in clients:
        client.close()
    eventually(lambda: server.sockets() == sockets)
    eventually(lambda: server.resident_kib() - start < (peak - start) / 6)
    print(f"Resident KiB: {start} at first, {peak} at the peak, {server.resident_kib()} after")


def check_gateway(server: Server) -> None:
    def send(request: str) -> socket.socket:
        client = server.connect()
        client.sendall(f"{request}\n".encode())
        return client

    def reply_to(client: socket.socket) -> str:
        with client, client.makefile() as reader:
            return reader.read()

    idle = server.sockets()
    assert reply_to(send("hi")).replace("-backup", "") == "ok a:hi b:hi c:hi\n"
    assert reply_to(send("slow")) == "ok a-backup:slow b-backup:slow c-backup:slow\n"
    eventually(lambda: server.sockets() == idle)

    in_flight = server.connect()
    eventually(lambda: server.sockets() == idle + 1)
    server.process.terminate()
    eventually(lambda: server.sockets() == idle)  # the listener has closed
    in_flight.sendall(b"stuck\n")
    assert reply_to(in_flight) == "timeout\n"
    assert server.output.read() == "Drained\n"
    assert server.process.wait(20) == 0


def check_http_server(server: Server) -> None:
    url = f"http://127.0.0.1:{server.port}/"

    def curl(*options: str) -> str:
        command = ["curl", "-q", "--silent", "--fail", "--noproxy", "*", *options, url]
        return subprocess.check_output(command, text=True, timeout=20)

    assert curl() == "Hello from a fiber\n"
    assert curl("--data", "x" * 50_000) == "x" * 50_000
    assert "Content-Length: 19" in curl("--head")
    report = subprocess.check_output(["wrk", "-t1", "-c20", "-d1s", url], text=True, timeout=20)
    print(report)
    assert re.search(r"[1-9]\d* requests in", report)
    assert "errors" not in report and "Non-2xx" not in report

    with server.connect() as idle:
        idle.sendall(b"GET / HTTP/1.1\r\n\r\n")
        assert idle.recv(15, socket.MSG_WAITALL) == b"HTTP/1.1 200 OK"
        server.process.terminate()  # it has to cancel Beast's read of the next request
        assert server.process.wait(20) == 0


def main(program: str) -> None:
    checks = {"echo_server": check_echo_server, "gateway": check_gateway,
              "http_server": check_http_server}
    with subprocess.Popen([program], stdout=subprocess.PIPE, text=True) as process:
        try:
            checks[Path(program).name.removeprefix("example_")](Server(process))
        finally:
            process.kill()


if __name__ == "__main__":
    main(sys.argv[1])
