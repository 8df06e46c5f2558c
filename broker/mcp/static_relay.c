/* Stands for `weir` in an image, whose C library may be another or missing. */
#include "broker/hook/hook.h"
#include "broker/mcp/relay.h"
#include "common/error.h"
#include "common/span.h"

int main(int argc, char **argv)
{
    if (argc == 4 && string_equal(argv[1], "mcp") && string_equal(argv[2], "proxy"))
        return relay_run(argv + 3);
    if (argc > 1 && string_equal(argv[1], "hook"))
        return hook_run_inside(argv + 1);
    report("inside an image, the only commands are `weir hook AGENT` and `weir mcp proxy NAME`, "
           "with no options");
    return EXIT_WEIR_FAILED;
}
