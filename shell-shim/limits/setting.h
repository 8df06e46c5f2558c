/* Numbers as the kernel takes them in its settings. */
#pragma once

#include <stdio.h>

#include "common/file.h"

struct decimal {
    char text[24];
};

static inline struct decimal decimal_of(int64_t number)
{
    struct decimal decimal;
    snprintf(decimal.text, sizeof decimal.text, "%lld", (long long)number);
    return decimal;
}

static inline bool setting_write(int folder, const char *name, int64_t number, struct error *err)
{
    return file_write(folder, name, 0, 0, span_of(decimal_of(number).text), err);
}
