/* The exec lock stays out of any kernel but a guest's. tests/e2e/test_vm_lock.py has the rest. */
#include "vm/guest/lock.h"

#include <seccomp.h>

#include "tests/unit/check.h"

TEST(only_init_loads_the_lock)
{
    /* So that nothing is loaded here even if this test fails. */
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    CHECK_INT(seccomp_rule_add(filter, SCMP_ACT_KILL_PROCESS, SCMP_SYS(bpf), 0), 0);
    CHECK_INT(seccomp_load(filter), 0);
    seccomp_release(filter);

    struct error err;
    CHECK(!lock_load(&(struct lock_maps){0}, &err));
    CHECK_CONTAINS(err.message, "only the microVM's init");
}
