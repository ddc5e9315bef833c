"""The gateway's own process, and its fallback on a kernel with no veth."""

import os
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from sockets import gateway_pid, python, serve_inside, status_field, swallow, visit
from world.process import wait_until


# The gateway's process

def test_the_run_ends_with_125_when_the_gateway_dies(world):
    run = world.start("cordon", "run", "-c", "echo started; sleep 100")
    run.expect("started")

    os.kill(gateway_pid(world), signal.SIGKILL)

    result = run.wait()
    assert result.status == 125 and "gateway" in result.stderr
    assert world.processes() == {}


def test_the_gateway_ends_when_cordon_is_killed(world):
    server = world.tcp("a.test", 7000, swallow, greeting=b"connected\n")
    run = world.start("cordon", "run", "--allow", "a.test:7000", "--", "bash", "-c",
                      "cat </dev/tcp/a.test/7000")
    run.expect("connected")

    run.signal(signal.SIGKILL)

    wait_until(lambda: world.processes() == {} and server.connections[0].finished)


def test_packets_wait_for_a_gateway_that_is_not_ready(world):
    server = world.tcp("a.test", 7000, greeting=b"served")
    run = world.start("cordon", "run", "--allow", f"{server.address}:7000,b.test", *python(f"""
        print("started")
        input()
        sock = dial("{server.address}", 7000)
        lookup = socket.socket(type=socket.SOCK_DGRAM)
        header = struct.pack("!6H", 7, 0, 1, 0, 0, 0)
        lookup.sendto(header + b"\\1b\\4test\\0\\0\\1\\0\\1", ("198.18.0.1", 53))
        print("sent")
        print(sock.recv(10), lookup.recv(100)[:2])
    """))
    run.expect("started")

    os.kill(gateway_pid(world), signal.SIGSTOP)
    run.send("\n")
    run.expect("sent")
    os.kill(gateway_pid(world), signal.SIGCONT)

    assert run.wait().stdout.endswith("b'served' b'\\x00\\x07'\n")


def test_the_gateway_is_a_batch_process_only_while_it_relays_a_fast_stream(world):
    seen = threading.Event()

    def stream(connection):
        while not seen.is_set():
            connection.send(bytes(4 << 20))

    world.tcp("a.test", 7000, stream)
    run = world.start("cordon", "run", "--allow", "a.test:7000", "--", "bash", "-c",
                      "cat </dev/tcp/a.test/7000 >/dev/null; echo ended; read")
    gateway = gateway_pid(world)

    try:
        wait_until(lambda: os.sched_getscheduler(gateway) == os.SCHED_BATCH)
    finally:
        seen.set()
    run.expect("ended")

    wait_until(lambda: os.sched_getscheduler(gateway) == os.SCHED_OTHER)


@pytest.mark.parametrize("as_root", [False, pytest.param(True, marks=pytest.mark.root)])
def test_the_gateway_is_confined(world, as_root):
    world.web("a.test")
    run = world.start("cordon", "run", "--allow", "a.test", "-c", "curl -sS https://a.test; read line",
                      as_root=as_root)
    run.expect("hello from a.test")
    pid = gateway_pid(world)

    assert [status_field(pid, name) for name in ("NoNewPrivs", "Seccomp")] == ["1", "2"]
    assert int(status_field(pid, "CapPrm"), 16) == 0 and status_field(pid, "Uid") != "0"
    assert os.getsid(pid) == pid


@pytest.mark.root  # To look inside a process that is not dumpable.
def test_the_gateway_holds_neither_the_callers_variables_nor_its_streams(world):
    run = world.start("cordon", "run", "--allow", "a.test", "-c", "getent hosts a.test; read line",
                      env={"https_proxy": "http://me:yellow@proxy.test:3128"})
    run.expect("a.test")
    pid = gateway_pid(world)

    assert b"yellow" not in Path(f"/proc/{pid}/environ").read_bytes()
    assert {os.readlink(f"/proc/{pid}/fd/{number}") for number in range(3)} == {"/dev/null"}


def test_only_the_gateway_loads_its_libraries(world):
    loaded = world.shell("ldd $(command -v cordon)").check().stdout

    assert "jansson" in loaded and "event" not in loaded and "ares" not in loaded


# A kernel with no veth

# Blanks the attribute that names the link's kind, to which the kernel answers as if it had no such driver.
NO_VETH = r"""
#define _GNU_SOURCE
#include <string.h>
#include <sys/socket.h>
ssize_t send(int fd, const void *bytes, size_t len, int flags)
{
    char *kind = memmem(bytes, len, "veth", sizeof "veth");
    if (kind)
        memset(kind - 2, 0, 2);
    return sendto(fd, bytes, len, flags, NULL, 0);
}
"""


@pytest.fixture
def no_veth(world, tmp_path):
    library = tmp_path / "no-veth.so"
    subprocess.run(["gcc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=NO_VETH.encode(), check=True)
    world.env["LD_PRELOAD"] = str(library)
    assert "eth0" not in world.run("--", "cat", "/proc/net/dev").check().stdout


def test_without_veth_the_policy_holds_as_before(world, no_veth):
    allowed, other = world.web("a.test"), world.web("b.test")

    result = world.run("--allow", "a.test", *python(f"""
        os.system("curl -sS https://a.test http://a.test https://b.test")
        print(refused("{other.address}", 443), refused("a.test", 7000))
        print(len(socket.getaddrinfo("a.test", 80, socket.AF_INET, flags=socket.AI_ADDRCONFIG)) > 0)
    """))

    assert result.stdout == "hello from a.test\n" * 2 + "True True\nTrue\n"
    assert len(allowed.requests) == 2 and other.connections == []
    assert {record["host"] for record in world.log() if record.get("decision") == "deny"} == {
        "b.test", other.address, "a.test"}


def test_without_veth_localhost_is_still_the_sandboxs_own(world, no_veth):
    world.tcp("a.test", 7000, greeting=b"far")
    world.tcp("localhost", 7000, greeting=b"host")

    result = world.run("--allow", "a.test:7000,a.test:7001", "--host-port", "7000", *python("""
        server = socket.create_server(("127.0.0.1", 7002))
        print(dial("a.test", 7000).recv(9), dial("127.0.0.1", 7000).recv(9))
        print([refused("127.0.0.1", port) for port in (7001, 7002, 7003)])
    """))

    assert (result.stdout, result.stderr) == ("b'far' b'host'\n[True, False, True]\n", "")


def test_without_veth_ports_are_still_published(world, no_veth):
    serve_inside(world, "127.0.0.1", "--publish", "3000")

    assert visit("127.0.0.1", 3000) == b"HELLO"
