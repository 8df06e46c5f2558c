/* The requests under /api/ that docs/reference/ui.md lists. Each opens the history afresh. */
#pragma once

#include <jansson.h>

#include "broker/audit/selection.h"
#include "net-gateway/http/message.h"

struct served_history {
    const char *path;
    bool is_read_only; /* so it takes no answers */
};

/* For a request that has been admitted. After a failure, the error's code is the status. */
json_t *routes_answer(struct served_history history, const struct request *request,
                      struct span body, struct error *err);

/* What the query of a request asks for. */
struct route_query {
    struct selection selection;
    int64_t id, limit, before, after; /* each is -1 if it is not given */
    const char *cursor, *policy;
};

/* `text` is what follows the "?". */
bool routes_parse_query(struct span text, struct route_query *query, struct arena *arena,
                        struct error *err) MUST_CHECK;
