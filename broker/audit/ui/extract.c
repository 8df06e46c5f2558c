#include "broker/audit/ui/extract.h"

#include <stdlib.h>

int order_ids(const void *a, const void *b)
{
    const int64_t *left = a, *right = b;
    return (*left > *right) - (*left < *right);
}

bool extract_has_action(const struct extract *extract, int64_t id)
{
    return !extract ||
           (extract->actions.count &&
            bsearch(&id, extract->actions.items, extract->actions.count, sizeof id, order_ids));
}

bool extract_has_session(const struct extract *extract, const char *id)
{
    return !extract || json_object_get(extract->sessions, id);
}
