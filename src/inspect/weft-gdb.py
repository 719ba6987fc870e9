"""gdb commands for programs that use weft, live or in a core file. Load with `source weft-gdb.py`.

    weft fibers [REGEX]      list the job tree
    weft bt ID|REGEX|all     show backtraces
    weft fiber ID|off        point bt, frame and info locals at a fiber
    weft core FILE           write a core file that has the fibers' stacks

It calls nothing in the program and changes nothing in it, and needs no debug information for weft.
"""

import json
import re
import struct
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import gdb

# The type stubs of gdb lack this module.
unwinder: Any = import_module("gdb.unwinder")
Unwinder: Any = unwinder.Unwinder

WORD = 8
PAGE = 4096
X86_NAMES = {"pc": "rip", "sp": "rsp"}


def read(address: int, size: int = WORD) -> int:
    return int.from_bytes(bytes(gdb.selected_inferior().read_memory(address, size)), "little")


def c_string(address: int) -> str:
    pointer = gdb.Value(address).cast(gdb.lookup_type("char").pointer())
    return str(pointer.string("utf-8", "replace"))


def one_line(text: str) -> str:
    """Escapes what gdb's terminal cannot show, rather than failing."""
    charset = gdb.host_charset() if hasattr(gdb, "host_charset") else "ascii"
    return text.encode(charset, "backslashreplace").decode(charset)


@dataclass
class Fiber:
    number: int
    depth: int
    name: str | None
    dispatcher: str
    state: str = "not started"
    stack: int = 0  # the top of it
    saved: int = 0  # its stack pointer, if it is suspended and has a stack
    thread: int = 0  # the kernel's id, if it is running

    def __str__(self) -> str:
        name = "(unnamed)" if self.name is None else json.dumps(self.name, ensure_ascii=False)
        return one_line(f"{name} on {self.dispatcher}: {self.state}")


class Runtime:
    """Reads the job tree, by the map that the library keeps of itself."""

    def __init__(self) -> None:
        try:
            text = c_string(int(gdb.parse_and_eval("(char *) &weft_debugger_map")))
        except gdb.error as error:
            raise gdb.GdbError(f"This program has not loaded weft: {error}") from None
        if not text:
            raise gdb.GdbError("This program has not started any fiber yet.")
        self.map: dict[str, int] = json.loads(text)
        self.dispatchers = {self.field(pool, "pool.face"): c_string(self.field(pool, "pool.name"))
                            for pool in self.chain(read(self.map["pools"]), "pool.next")}

    def field(self, address: int, name: str, size: int = WORD) -> int:
        return read(address + self.map[name], size)

    def chain(self, first: int, link: str) -> Iterator[int]:
        seen = set()  # a thread may have been stopped halfway through changing the list
        while first and first not in seen:
            seen.add(first)
            yield first
            first = self.field(first, link)

    def fibers(self) -> list[Fiber]:
        found: list[Fiber] = []
        pending = [(root, 0) for root in self.chain(read(self.map["roots"]), "node.next")]
        while pending:
            node, depth = pending.pop()
            try:
                if self.field(node, "node.kind", 1) == self.map["kind.job"]:
                    if self.field(node, "node.flags", 4) & self.map["flag.finished"]:
                        continue
                    found.append(self.fiber(node, len(found) + 1, depth))
                    depth += 1
                children = list(self.chain(self.field(node, "node.children"), "node.next"))
                pending += [(child, depth) for child in reversed(children)]
            except gdb.MemoryError as error:
                print(f"Skipping the job at {node:#x}: {error}")
        return found

    def fiber(self, job: int, number: int, depth: int) -> Fiber:
        dispatcher = self.dispatcher(self.field(job, "job.dispatcher"))
        if self.field(job, "node.flags", 4) & self.map["flag.cancelled"]:
            dispatcher += ", cancelled"
        fiber = Fiber(number, depth, self.name(self.field(job, "node.context")), dispatcher)
        waiter = self.field(job, "node.waiter")
        if not waiter:
            return fiber
        record = self.field(waiter, "waiter.work")
        if not record:
            fiber.state = "its stack is missing; make core files with `weft core`"
            return fiber
        fiber.state = "ready to run"
        if not self.field(waiter, "waiter.state") & 1:
            fiber.state = "waiting for " + c_string(self.field(waiter, "waiter.waits_for"))
        if self.field(record, "work.kind"):
            return fiber  # a coroutine, between two stretches
        thread = self.field(record, "fiber.thread")
        strand = self.field(thread, "thread.strand")
        stack = self.field(record, "fiber.stack")
        fiber.stack = stack
        on_its_stack = self.field(stack, "stack.lowest") <= strand < stack
        if strand + self.map["strand.waiter"] == waiter or on_its_stack:
            fiber.thread = self.field(thread, "thread.id", 4)
            fiber.state = f"running on thread {fiber.thread}"
        else:
            fiber.saved = self.field(record, "fiber.sp")
        return fiber

    def name(self, context: int) -> str | None:
        elements = self.field(context, "context.elements")
        if not elements or "name.data" not in self.map:
            return None
        if not self.field(elements, "name.present", 1):
            return None
        data, size = self.field(elements, "name.data"), self.field(elements, "name.size")
        text = bytes(gdb.selected_inferior().read_memory(data, size)) if size else b""
        return text.decode("utf-8", "replace")

    def dispatcher(self, address: int) -> str:
        if address not in self.dispatchers:
            symbol = str(gdb.execute(f"info symbol {read(address):#x}", to_string=True))
            kind = re.match(r"vtable for (.*) \+ \d+ in section", symbol)
            self.dispatchers[address] = (
                re.sub(r"\(anonymous namespace\)::|weft::detail::", "", kind[1]) if kind
                else f"dispatcher {address:#x}")
        return self.dispatchers[address]

    def registers(self, fiber: Fiber) -> dict[str, int]:
        if not self.map["frame.size"]:
            raise gdb.GdbError("This build of weft cannot tell where a fiber's registers are.")
        saved = {name[1:]: read(fiber.saved + offset)
                 for name, offset in self.map.items() if name.startswith("$")}
        return saved | {"pc": self.field(fiber.saved, "frame.pc"),
                        "sp": fiber.saved + self.map["frame.size"]}


@dataclass
class FrameId:
    sp: Any
    pc: Any


class Splice(Unwinder):  # type: ignore[misc]
    """Makes a fiber's frames look like the callers of the selected thread's innermost frame. Unlike
    setting registers, that works in a core file, and cannot harm a live program."""

    def __init__(self) -> None:
        super().__init__("weft")
        self.registers: dict[str, int] = {}
        self.anchor = (0, 0)

    def __call__(self, frame: Any) -> Any:
        if not self.registers or self.place(frame) != self.anchor:
            return None
        # The lowest of stacks, so that gdb does not take the jump to the fiber's for corruption.
        pc = frame.read_register("pc")
        info = frame.create_unwind_info(FrameId(gdb.Value(WORD).cast(pc.type), pc))
        for name, value in self.registers.items():
            register = X86_NAMES.get(name, name) if "rbp" in self.registers else name
            info.add_saved_register(
                register, gdb.Value(value).cast(frame.read_register(register).type))
        return info

    @staticmethod
    def place(frame: Any) -> tuple[int, int]:
        return int(frame.read_register("sp")), int(frame.read_register("pc"))

    def enter(self, registers: dict[str, int]) -> int:
        """Selects the fiber's innermost frame, and returns its number."""
        self.leave()
        self.anchor = self.place(gdb.newest_frame())
        self.registers = registers
        gdb.invalidate_cached_frames()
        frame: Any = gdb.newest_frame()
        while self.place(frame) == self.anchor:
            frame = frame.older()
        frame.select()
        return int(frame.level())

    def leave(self) -> None:
        if self.registers:
            self.registers = {}
            gdb.invalidate_cached_frames()


SPLICE = Splice()


def select(runtime: Runtime, fiber: Fiber) -> int | None:
    """Returns the number of its innermost frame, or None if it has no stack."""
    SPLICE.leave()
    if fiber.saved:
        return SPLICE.enter(runtime.registers(fiber))
    for thread in gdb.selected_inferior().threads():
        if fiber.thread and thread.ptid[1] == fiber.thread:
            thread.switch()
            return 0
    return None


def choose(runtime: Runtime, pattern: str) -> list[Fiber]:
    fibers = runtime.fibers()
    if pattern in ("", "all"):
        return fibers
    try:
        chosen = [fiber for fiber in fibers if (
            str(fiber.number) == pattern if pattern.isdigit() else re.search(pattern, str(fiber)))]
    except re.error as error:
        raise gdb.GdbError(f"That is no regular expression: {error}") from None
    if not chosen:
        raise gdb.GdbError(f"No fiber matches {pattern}. `weft fibers` lists them.")
    return chosen


class Command(gdb.Command):
    """Looks at the fibers of a program that uses weft."""

    def __init__(self, name: str = "weft") -> None:
        super().__init__(name, gdb.COMMAND_STACK, prefix=name == "weft")


class List(Command):
    """Lists the job tree: weft fibers [REGEX]
With REGEX, only the fibers whose lines match. The numbers hold until the program runs again."""

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        for fiber in choose(Runtime(), argument):
            print(f"{fiber.number:5}  {'  ' * min(fiber.depth, 32)}{fiber}")


class Backtrace(Command):
    """Shows backtraces: weft bt ID|REGEX|all
Fibers with equal backtraces are shown once. For locals, see `weft fiber`."""

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        runtime, thread = Runtime(), gdb.selected_thread()
        groups: dict[tuple[int, ...], tuple[str, list[Fiber]]] = {}
        try:
            for fiber in choose(runtime, argument):
                first = select(runtime, fiber)
                calls = tuple(self.calls(first))
                if calls not in groups:
                    groups[calls] = (self.text(first), [])
                groups[calls][1].append(fiber)
        finally:
            SPLICE.leave()
            thread.switch()
        for text, fibers in groups.values():
            for fiber in fibers[:8]:
                print(f"Fiber {fiber.number}, {fiber}")
            if fibers[8:]:
                print(f"and {len(fibers) - 8} more")
            print(text)

    @staticmethod
    def calls(first: int | None) -> Iterator[int]:
        frame: Any = gdb.newest_frame()
        while first is not None and frame is not None:
            if frame.level() >= first:
                yield frame.pc()
            frame = frame.older()

    @staticmethod
    def text(first: int | None) -> str:
        if first is None:
            return "No stack.\n"
        text = str(gdb.execute("backtrace", to_string=True))
        start = re.search(rf"^#{first} ", text, re.MULTILINE)
        return text[start.start():] if start else text


class Select(Command):
    """Points backtrace, frame, up, down and info locals at a fiber: weft fiber ID|REGEX|off
Frame 0 stays the thread's own. Use `weft fiber off` before stepping; running also ends it."""

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        if argument == "off":
            return SPLICE.leave()
        runtime = Runtime()
        chosen = choose(runtime, argument)
        if len(chosen) > 1:
            raise gdb.GdbError(f"{len(chosen)} fibers match. Give the number of one.")
        if select(runtime, chosen[0]) is None:
            raise gdb.GdbError(f"Fiber {chosen[0].number} has no stack: {chosen[0].state}.")
        print(f"Fiber {chosen[0].number}, {chosen[0]}")


class Core(Command):
    """Writes a core file that has the fibers' stacks: weft core FILE
gdb's own gcore gives up on a mapping at its first guard page. The kernel's core files are whole."""

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        if not argument:
            raise gdb.GdbError("Name the file to write.")
        inferior, selected = gdb.selected_inferior(), gdb.selected_thread()
        SPLICE.leave()
        starts = {start for fiber in Runtime().fibers() for start in (fiber.saved, fiber.stack)}
        for thread in inferior.threads():
            thread.switch()
            starts.add(int(gdb.newest_frame().read_register("sp")))
        selected.switch()
        gdb.execute(f"generate-core-file {argument}")

        with open(argument, "r+b") as core:
            table, _, _, _, entry_size, count = struct.unpack_from("<QQIHHH", core.read(64), 32)
            core.seek(table)
            headers = core.read(entry_size * count)
            segments = [struct.unpack_from("<IIQQQQ", headers, entry_size * index)
                        for index in range(count)]
            ordered = sorted(starts)
            for _, _, offset, address, _, size in segments:
                for start in ordered[bisect(ordered, address):bisect(ordered, address + size)]:
                    page = start - start % PAGE
                    while page < address + size and self.is_readable(page):
                        core.seek(offset + page - address)
                        core.write(inferior.read_memory(page, PAGE))
                        page += PAGE

    @staticmethod
    def is_readable(address: int) -> bool:
        try:
            read(address)
            return True
        except gdb.MemoryError:
            return False


unwinder.register_unwinder(None, SPLICE, replace=True)
gdb.events.cont.connect(lambda event: SPLICE.leave())
Command()
List("weft fibers")
Backtrace("weft bt")
Select("weft fiber")
Core("weft core")
