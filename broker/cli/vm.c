/* `weir vm setup`: builds the guest image. */
#include <stdio.h>

#include "broker/cli/cli.h"
#include "broker/cli/reports.h"
#include "broker/isolation/isolation.h"
#include "common/path.h"
#include "vm/setup/setup.h"

static void print_outlook(const char *state_root, struct arena *arena)
{
    static const struct isolation_settings automatic;
    struct isolation isolation;
    struct error err;
    if (isolation_choose(&isolation, &automatic, state_root, TRY_AFRESH, arena, &err))
        say(0, "By default, sessions use %s.", isolation_describe(&isolation, arena));
}

bool cli_vm_setup(const struct workspace *place, const char *output, struct string_list packages,
                  struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct path_walk folder = {0};
    if (!path_resolve(&folder, place->cwd, output ?: isolation_own_image(place->state_root, &arena),
                      err) ||
        !setup_image(folder.resolved, packages, err))
        return false;
    if (!output)
        print_outlook(place->state_root, &arena);
    return true;
}

static int set_up(char **argv, struct arena *arena, struct error *err)
{
    struct string_list packages = {0};
    const char *output = NULL;
    const struct cli_option options[] = {
        {"package", "FILE", "A kernel's .deb to use in place of a download; may be repeated",
         .list = &packages},
        {"output", "FOLDER", "Where to put the image (default: in Weir's state)", &output},
        {0},
    };
    const struct cli_syntax syntax = {
        "weir vm setup [options]",
        "Builds the microVM's guest image from the distribution's kernel package, which it\n"
        "downloads and does not install. It needs no root. Exits 1 if it fails.",
        options};

    struct string_list operands;
    struct workspace place;
    if (!cli_parse(&syntax, argv, &operands, arena, err) ||
        !workspace_find_surroundings(&place, arena, err))
        return -1;
    VEC_EACH (package, &packages) {
        if (**package != '/')
            *package = arena_printf(arena, "%s/%s", place.cwd, *package);
    }
    if (cli_vm_setup(&place, output, packages, err))
        return 0;
    report("%s", err->message);
    return EXIT_NEGATIVE;
}

int cli_vm(char **argv)
{
    static const struct cli_command verbs[] = {
        {"setup", "Build the microVM's guest image", .attempt = set_up},
        {0},
    };
    return cli_dispatch("weir vm", verbs, argv);
}
