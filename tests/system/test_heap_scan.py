"""The scan for lost blocks, on a real glibc heap."""

import os
import subprocess

import pytest

from ortdiff.system.heap_scan.lost import lost_bytes
from programs import needs

pytestmark = pytest.mark.linux

# Each line on its input makes it do one more thing, after which it prints a line and waits.
PROGRAM = r"""
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static char *kept[1000];
static void **block(size_t size) { return memset(malloc(size), 0, size); }
static void *lose(void *size) { for (int i = 0; i < 100; i++) block((size_t)size); return NULL; }
int main(void) {
    char line[32];
    pthread_t thread;
    while (puts(""), fflush(stdout), fgets(line, sizeof line, stdin)) {
        if (line[0] == 'k') for (int i = 0; i < 1000; i++) kept[i] = (char *)block(1000) + 500;
        if (line[0] == 's') lose((void *)1000);
        if (line[0] == 'l') lose((void *)200000);
        if (line[0] == 't') pthread_create(&thread, NULL, lose, (void *)1000), pthread_join(thread, NULL);
        if (line[0] == 'c') for (int i = 0; i < 50; i++) *block(1000) = block(1000);
    }
}
"""


@pytest.mark.parametrize(
    ("action", "size"),
    [("keep", 0), ("small", 100_800), ("large", 20_070_400), ("thread", 100_800), ("chain", 100_800)],
)
@needs("cc")
def test_only_blocks_that_nothing_points_to_are_lost(tmp_path, action, size):
    program, pipe = tmp_path / "program", subprocess.PIPE
    compile_it = ["cc", "-Wall", "-Werror", "-pthread", "-x", "c", "-", "-o", program]
    subprocess.run(compile_it, input=PROGRAM.encode(), check=True)
    env = os.environ | {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
    with subprocess.Popen(program, stdin=pipe, stdout=pipe, env=env, bufsize=0) as child:
        readings = []
        child.stdout.readline()
        for line in ("nothing", action):
            child.stdin.write(line.encode() + b"\n")
            child.stdout.readline()
            readings.append(lost_bytes(child.pid))
    # A stale pointer on the stack may still reach the last block or two.
    assert 0.95 * size <= readings[1] - readings[0] <= size


def test_a_process_that_is_gone_has_no_reading():
    with subprocess.Popen(["true"]) as child:
        pass
    assert lost_bytes(child.pid) is None
