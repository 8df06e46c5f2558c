#include "broker/audit/ui/extract.h"

#include "common/order.h"

#include <stdlib.h>

bool extract_has_action(const struct extract *extract, int64_t id)
{
    return !extract ||
           (extract->actions.count &&
            bsearch(&id, extract->actions.items, extract->actions.count, sizeof id, order_ids_at));
}

bool extract_has_session(const struct extract *extract, const char *id)
{
    return !extract || json_object_get(extract->sessions, id);
}
