/* What the shim concludes when it has no descriptor left to look with. */
#include <sys/resource.h>

#include "common/file.h"
#include "shell-shim/exec/repository.h"
#include "shell-shim/files/holdings.h"
#include "tests/unit/check.h"

/* Returns the limit that there was. */
static rlim_t limit_descriptors(rlim_t most)
{
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
          setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, limit.rlim_max}) == 0);
    return limit.rlim_cur;
}

TEST(any_file_counts_as_held)
{
    CLEANUP(holdings_free) struct holdings holdings = {0};
    rlim_t usual = limit_descriptors(0);
    bool is_held = holdings_include(&holdings, &(struct stat){0});
    limit_descriptors(usual);
    CHECK(is_held);
}

TEST(a_submodule_is_not_taken_for_the_repository_around_it)
{
    cleanup_arena struct arena arena = {0};
    struct error err;
    char top[] = "/tmp/weir-test-XXXXXX";
    CHECK(mkdtemp(top));
    EACH_STRING (entry, "refs", "objects", "HEAD") {
        const char *outer = arena_printf(&arena, "%s/.git/%s", top, entry);
        const char *module = arena_printf(&arena, "%s/.git/modules/inner/%s", top, entry);
        CHECK_OK(make_directories(outer, 0700, &err) && make_directories(module, 0700, &err), err);
    }
    const char *inner = arena_printf(&arena, "%s/inner", top);
    CHECK_OK(make_directories(inner, 0700, &err) &&
                 file_write(AT_FDCWD, arena_printf(&arena, "%s/.git", inner), O_CREAT, 0600,
                            SPAN("gitdir: ../.git/modules/inner\n"), &err),
             err);

    const struct image git = {getpid(), .env = (const char *[]){NULL}};
    const char *found = repository_find(&git, "", &inner, 1, &arena);
    rlim_t usual = limit_descriptors(0);
    const char *found_blindly = repository_find(&git, "", &inner, 1, &arena);
    limit_descriptors(usual);
    remove_tree(top);
    CHECK_CONTAINS(found, "/.git/modules/inner");
    CHECK_STRING(found_blindly, "");
}
