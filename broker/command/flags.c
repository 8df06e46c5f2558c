#include "broker/command/flags.h"

#include <search.h>

#include "common/fault.h"
#include "common/order.h"

struct flag {
    struct span name;
    bool cancelled;
};

static int compare(const void *a, const void *b)
{
    return span_compare(((const struct flag *)a)->name, ((const struct flag *)b)->name);
}

static struct flag *find(const struct flags *flags, struct span name)
{
    struct flag **node = tfind(&(struct flag){name}, &flags->tree, compare);
    return node ? *node : NULL;
}

void flags_add(struct flags *flags, struct span name)
{
    struct flag *flag = find(flags, name);
    if (!flag) {
        flag = arena_new(flags->arena, struct flag, 1);
        flag->name = (struct span){arena_span(flags->arena, name), name.size};
        if (!tsearch(flag, &flags->tree, compare))
            exit_out_of_memory();
        vec_push(&flags->names, flag->name.data);
    }
    flag->cancelled = false;
}

void flags_cancel(struct flags *flags, const char *name)
{
    struct flag *flag = find(flags, span_of(name));
    if (flag)
        flag->cancelled = true;
}

bool flags_any_in_force(const struct flags *flags, const struct string_list *names)
{
    for (size_t i = 0; i < names->count; i++) {
        const struct flag *flag = find(flags, span_of(names->items[i]));
        if (flag && !flag->cancelled)
            return true;
    }
    return false;
}

struct string_list flags_finish(struct flags *flags)
{
    struct string_list list = {arena_new(flags->arena, const char *, flags->names.count), 0};
    VEC_EACH (name, &flags->names)
        list.items[list.count++] = *name;
    tree_forget(flags->tree);
    free(flags->names.items);
    *flags = (struct flags){flags->arena};
    return list;
}
