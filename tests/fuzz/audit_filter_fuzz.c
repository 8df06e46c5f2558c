/* Filters come from a command line, and from the page's requests. */
#include "broker/audit/duration.h"
#include "broker/audit/moment.h"
#include "broker/audit/selection.h"
#include "tests/fuzz/require.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const filters[] = {"action", "verdict", "since", "until", "session", "text"};
    cleanup_arena struct arena arena = {0};
    const char *typed = arena_span(&arena, (struct span){(const char *)data, size});
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    struct error err;
    struct moment moment;
    int64_t duration;
    require(!moment_parse(typed, 1804069230000000, &moment, &err) || moment.start <= moment.end);
    require(!duration_read(typed, &duration, &err) || duration >= 0);
    struct selection selection = {0};
    for (size_t i = 0; i < COUNT_OF(filters); i++)
        require(selection_set(&selection, filters[i], typed, &arena, &err) || *err.message);
    return 0;
}
