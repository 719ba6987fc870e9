"""Looks into subject.cpp. Usage: tools_test.py GROUP SUBJECT GDB_SCRIPT [EMULATOR...]"""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

GROUP, SUBJECT, GDB_SCRIPT, *EMULATOR = sys.argv[1:]
UNOPTIMISED = SUBJECT + "_unoptimised"
UNDER_TSAN = b"__tsan_init" in Path(SUBJECT).read_bytes()
AWKWARD_NAME = 'a "quoted" \\ name\nin two lines: grüß 繊維 🧵'
STRING = r'"(?:[^"\\\n]|\\.)*"'
Event = dict[str, Any]


class Scenes(unittest.TestCase):
    def setUp(self) -> None:
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.stderr = self.directory / "stderr"

    def start(self, scene: str, program: str = SUBJECT, **settings: str) -> subprocess.Popen[bytes]:
        with self.stderr.open("wb") as stderr:
            process = self.enterContext(subprocess.Popen(
                [*EMULATOR, program, scene], env=os.environ | settings, cwd=self.directory,
                stdout=subprocess.PIPE, stderr=stderr))
        self.addCleanup(process.kill)
        return process

    def start_hanging(self, scene: str, program: str = SUBJECT,
                      **settings: str) -> subprocess.Popen[bytes]:
        process = self.start(scene, program, **settings)
        assert process.stdout
        self.assertEqual(process.stdout.readline(), b"ready\n", self.said())
        return process

    def finish(self, scene: str, status: int = 0, **settings: str) -> str:
        self.assertEqual(self.start(scene, SUBJECT, **settings).wait(60), status, self.said())
        return self.said()

    def said(self) -> str:
        return self.stderr.read_text("utf-8", "replace")

    def wait_until(self, done: Callable[[], bool]) -> None:
        give_up = time.monotonic() + 30
        while not done():
            self.assertLess(time.monotonic(), give_up, self.said())
            time.sleep(0.01)

    def wait_for(self, text: str) -> str:
        self.wait_until(lambda: text in self.said())
        return self.said()

    def assert_in_order(self, text: str, *parts: str) -> None:
        self.assertRegex(text, re.compile(".*".join(map(re.escape, parts)), re.DOTALL))


class Reports(Scenes):
    def test_a_signal_asks_for_a_dump_with_whole_backtraces(self) -> None:
        for program in SUBJECT, UNOPTIMISED:
            process = self.start_hanging("deadlock", program, WEFT_STALL_MS="0")
            process.send_signal(signal.SIGUSR1)
            dump = self.wait_for("in two lines")
            names = [json.loads(name) for name in re.findall(STRING, dump)]
            self.assertCountEqual(names, ["blocker", "late", "server", "left", AWKWARD_NAME])
            self.assertIsNone(process.poll())
            if EMULATOR:  # which has no libdw
                continue
            self.assert_in_order(
                dump, '"blocker" on solo: running', "at take_the_lock (subject.cpp:",
                '"late" on solo: not started', "deadlock::",
                '"left" on weft-cpu: waiting for Event', "wait (event.hpp:",
                "at wait_for_reply (subject.cpp:", "at handle_request (subject.cpp:")
            self.assertNotIn("weft::detail", dump)

    def assert_stall(self, scene: str, blocking: str, held_up: str, workers: str = "2") -> None:
        self.start_hanging(scene, WEFT_STALL_MS="150", WEFT_WORKERS=workers)
        report = self.wait_for("turns this report off")
        self.assert_in_order(report, "stall", "Blocking:", f'"{blocking}"', "Held up",
                             f'"{held_up}"', "io()", "weft::Mutex")

    def test_a_std_mutex_held_across_a_wait_is_reported(self) -> None:
        for scene, workers in ("mutex", "1"), ("mutex", "8"), ("migrating", "2"):
            with self.subTest(scene=scene, workers=workers):
                self.assert_stall(scene, "taker", "holder", workers)
        if not EMULATOR:
            self.assert_in_order(self.wait_for("at take_the_lock"), "where those fibers are")

    def test_a_wait_in_a_static_initialiser_is_reported(self) -> None:
        self.assert_stall("static", "second", "first")

    def test_a_fiber_whose_socket_is_ready_counts_as_held_up(self) -> None:
        self.assert_stall("socket", "blocker", "acceptor")

    def test_a_deadlock_on_a_lock_is_reported_though_no_fiber_is_ready(self) -> None:
        if EMULATOR or UNDER_TSAN:
            self.skipTest("the thread does not wait in the C library's own way")
        for scene in "child-mutex", "child-static":
            self.assert_stall(scene, "taker", "holder")

    def test_a_stall_is_reported_once(self) -> None:
        self.assertEqual(self.finish("blocking", WEFT_STALL_MS="90").count("weft: stall"), 1)

    def test_computing_and_harmless_blocking_are_not_reported(self) -> None:
        self.assertEqual(self.finish("harmless", WEFT_STALL_MS="90"), "")

    def test_peak_stack_use_is_printed_at_exit(self) -> None:
        report = self.finish("stack", WEFT_STACK_REPORT="1")
        self.assertRegex(report, r'4\d KiB +256 KiB +1  "deep"')
        self.assertEqual(self.finish("stack"), "")

    def test_bad_settings_are_named(self) -> None:
        for name, value in (("WEFT_STALL_MS", "3s"), ("WEFT_STACK_REPORT", "yes"),
                            ("WEFT_TRACE", "no/such/directory"), ("WEFT_TRACE", "/dev/stdout")):
            self.assertIn(f'{name} is "{value}"', self.finish("stack", 1, **{name: value}))


class Trace(Scenes):
    def events(self, name: str = "trace.json") -> list[Event]:
        events: list[Event] = json.loads((self.directory / name).read_text("utf-8"))
        return events

    def arrows(self, events: list[Event]) -> Counter[tuple[str, str]]:
        """Counts them by their slices' names, and checks that slices nest and time runs on."""
        slices: dict[int, list[str]] = defaultdict(list)
        latest: dict[int, float] = defaultdict(float)
        ends: dict[tuple[str, int], tuple[str, float]] = {}
        for event in (event for event in events if event["ph"] in "BEsf"):
            thread = event["tid"]
            self.assertGreaterEqual(event["ts"], latest[thread])
            latest[thread] = event["ts"]
            if event["ph"] == "B":
                slices[thread].append(event["name"])
            elif event["ph"] == "E":
                slices[thread].pop()
            else:
                self.assertNotIn((event["ph"], event["id"]), ends)
                ends[event["ph"], event["id"]] = slices[thread][-1], event["ts"]
        pairs = [(ends["s", number], head) for (end, number), head in ends.items() if end == "f"]
        self.assertTrue(all(tail[1] <= head[1] for tail, head in pairs))
        return Counter((tail[0], head[0]) for tail, head in pairs)

    def test_has_tracks_slices_and_arrows(self) -> None:
        self.assertEqual(self.finish("converse", WEFT_TRACE="trace.json"), "")
        events = self.events()
        tracks = {event["tid"]: event["args"]["name"]
                  for event in events if event.get("name") == "thread_name"}
        places = defaultdict(set)
        for event in (event for event in events if event["ph"] == "B"):
            places[event["name"]].add(tracks[event["tid"]])
        self.assertEqual(places["receiver"], {"solo-0"})
        self.assertRegex(" ".join(places[AWKWARD_NAME]), r"^weft-cpu-\d$")
        damaged = "bad: " + "\ufffd" * 8
        arrows = self.arrows(events)
        for child in AWKWARD_NAME, "receiver", damaged:
            self.assertEqual(arrows["main", child], 1)
        self.assertEqual(arrows["[wake]", damaged], 1)  # by its timer
        # In each rendezvous one side waits for the other.
        self.assertIn(arrows[AWKWARD_NAME, "receiver"] + arrows["receiver", AWKWARD_NAME], (50, 51))

    def test_can_be_read_while_the_program_hangs(self) -> None:
        process = self.start_hanging("converse-and-hang", WEFT_TRACE="trace-%p.json")
        file = self.directory / f"trace-{process.pid}.json"

        def has_the_end() -> bool:
            text = file.read_bytes()
            return (b'"children"' in text and text.endswith(b"]\n")
                    and text.count(b'"ph":"B"') == text.count(b'"ph":"E"'))

        self.wait_until(has_the_end)
        process.kill()
        self.assertIn("receiver", {event.get("name") for event in self.events(file.name)})

    def test_says_when_events_came_too_fast(self) -> None:
        said = re.search(r"(\d+) events were", self.finish("flood", WEFT_TRACE="trace.json"))
        assert said
        events = self.events()
        notes = [re.findall(r"\d+", event["name"])[0] for event in events if event["ph"] == "i"]
        self.assertEqual(sum(map(int, notes)), int(said[1]))
        slices = [event for event in events if event["ph"] == "B" and event["name"] != "[wake]"]
        self.assertEqual(len(slices) + int(said[1]), 201)

    def test_says_when_the_file_is_full(self) -> None:
        said = self.finish("flood", WEFT_TRACE="trace.json", WEFT_TRACE_LIMIT_MB="1")
        self.assertEqual(said.count("raise WEFT_TRACE_LIMIT_MB"), 1)
        self.assertIn("later events were dropped", self.events()[-1]["name"])
        self.assertLess((self.directory / "trace.json").stat().st_size, 3 << 20)


class Debuggers(Scenes):
    LOOK = ["weft fibers", "weft bt all", "weft fiber left", "frame apply all -s info locals",
            "weft fiber off", "weft bt nobody", "backtrace"]

    def tool(self, *command: str) -> str:
        return subprocess.run(command, cwd=self.directory, timeout=60, encoding="utf-8",
                              env=os.environ | {"LC_ALL": "C.UTF-8", "DEBUGINFOD_URLS": "",
                                                "WEFT_STALL_MS": "0"},
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout

    def gdb(self, commands: list[str], *arguments: str) -> str:
        return self.tool("gdb", "-nx", "-batch", "-x", GDB_SCRIPT,
                         *(f"--eval-command={command}" for command in commands), *arguments)

    def assert_shows_the_deadlock(self, output: str) -> None:
        listed = re.findall(rf"^ +\d  ( *)({STRING}) on (\S+): ([a-zA-Z ]*\w\b)", output, re.M)
        self.assertEqual([(len(depth), json.loads(name), *rest) for depth, name, *rest in listed], [
            (0, "blocker", "solo", "running on thread"),
            (0, "late", "solo", "not started"),
            (0, "server", "weft-cpu", "waiting for children"),
            (2, "left", "weft-cpu", "waiting for Event"),
            (2, AWKWARD_NAME, "weft-cpu", "waiting for Event")], output)
        self.assert_in_order(
            output, 'Fiber 1, "blocker"', "take_the_lock", "fiber_root", 'Fiber 2, "late"',
            "No stack", 'Fiber 4, "left"', "wait_for_reply", "handle_request", "fiber_root",
            'Fiber 4, "left"', "request_id = 4242", "No fiber matches nobody", " main (")
        self.assertNotIn("Traceback", output)

    def test_gdb_shows_a_live_program_and_the_core_that_it_writes(self) -> None:
        output = self.gdb(["weft fibers", "run", *self.LOOK, "weft core saved"],
                          "--args", SUBJECT, "crash")
        self.assertIn("has not loaded weft", output)
        self.assert_shows_the_deadlock(output)
        self.assert_shows_the_deadlock(self.gdb(self.LOOK, SUBJECT, "saved"))

    def test_gdb_shows_a_core_that_the_kernel_wrote(self) -> None:
        self.tool("sh", "-c", 'ulimit -c unlimited && exec "$0" crash', SUBJECT)
        cores = list(self.directory.glob("core*"))
        if not cores:
            self.skipTest("this system does not write core files to the working directory")
        self.assert_shows_the_deadlock(self.gdb(self.LOOK, SUBJECT, str(cores[0])))

    def test_perf_shows_fiber_stacks_whole(self) -> None:
        recorded = self.tool("perf", "record", "-N", "-g", "-e", "cpu-clock:u", "-F", "500",
                             "-o", "perf.data", UNOPTIMISED, "burn")
        if "perf_event_paranoid" in recorded:
            self.skipTest("this system does not let perf sample")
        samples = self.tool("perf", "script", "-i", "perf.data", "--no-inline",
                            "-F", "ip,sym").split("\n\n")
        burning = [lines for sample in samples
                   if (lines := sample.strip().splitlines()) and "burn_inner" in lines[0]]
        self.assertTrue(burning, recorded)
        for lines in burning:
            self.assertIn("fiber_root", "".join(lines[-2:]), lines)
        # A sample in the first or last instructions of a function misses its caller.
        self.assertTrue(any("burn_outer" in lines[1] for lines in burning))


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], GROUP])
