#include <fcntl.h>
#include <sys/socket.h>

#include "common/file.h"
#include "shell-shim/plan_wire.h"
#include "tests/unit/check.h"

static int built_in(char *const *argv)
{
    return !argv;
}

static bool is_device(int fd, const char *path)
{
    struct stat opened, named;
    return fstat(fd, &opened) == 0 && stat(path, &named) == 0 && same_file(&opened, &named);
}

TEST(a_plan_reaches_the_shim_with_each_descriptor_in_its_place)
{
    cleanup_fd int null = open("/dev/null", O_RDONLY);
    cleanup_fd int zero = open("/dev/zero", O_RDONLY);
    cleanup_arena struct arena arena = {0};
    const size_t count = 60; /* more trees than a message's header has bytes */
    struct plan_mount *mounts = arena_new(&arena, struct plan_mount, count);
    for (size_t i = 0; i < count; i++)
        mounts[i] = (struct plan_mount){MOUNT_READ, "/a", "/b", (int[]){-1, null, zero}[i % 3]};
    struct plan sent = {{mounts, count},
                        {&(struct plan_guard){GUARD_REDIRECT, "/a/config", "/copy"}, 1},
                        .granted_to_read = {(const char *[]){"/data"}, 1},
                        .cgroup = {.memory_events = zero, .memory = 1 << 30},
                        .real_workspace = null,
                        .cwd = "/a",
                        .built_in = built_in,
                        .env = (char *[]){"A=1", NULL}};
    CPU_SET(3, &sent.processors);

    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    cleanup_channel struct channel broker = channel_over(ends[0]);
    cleanup_channel struct channel shim = channel_over(ends[1]);
    CLEANUP(plan_free) struct plan got = {0};
    struct error err;
    CHECK_OK(plan_send(&broker, &sent, &err), err);
    CHECK_OK(plan_receive(&shim, &got, &arena, &err), err);

    CHECK_INT(got.mounts.count, count);
    for (size_t i = 0; i < count; i++) {
        int tree = got.mounts.items[i].tree;
        CHECK(i % 3 ? is_device(tree, i % 3 == 1 ? "/dev/null" : "/dev/zero") : tree == -1);
    }
    CHECK(is_device(got.real_workspace, "/dev/null"));
    CHECK(is_device(got.cgroup.memory_events, "/dev/zero"));
    CHECK(!got.exec_lock && !got.cgroup.members && got.cgroup.memory == 1 << 30);
    CHECK(got.built_in == built_in && !got.argv && CPU_EQUAL(&got.processors, &sent.processors));
    CHECK_STRING(got.guards.items[0].target, "/copy");
    CHECK_STRING(got.granted_to_read.items[0], "/data");
    CHECK_STRING(got.env[0], "A=1");
}
