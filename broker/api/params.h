/* Reads a call's parameters by a table. */
#pragma once

#include "broker/api/rpc.h"

enum need {
    OPTIONAL,
    REQUIRED,
};

/* Exactly one of the pointers is set. It is left alone if the parameter is missing or null. What
 * it is given lasts as long as the call. */
struct param {
    const char *name;
    enum need need;
    const char **string;         /* without a NUL */
    const char **word;           /* bytes without a NUL, as a program or a path may have */
    struct string_list *strings; /* words; a NULL follows them */
    struct span *bytes;
    bool *flag;
    int64_t *number;       /* not negative */
    int64_t *milliseconds; /* given as seconds, above 0 */
    json_t **object;
    json_t **json;
};

#define PARAMS(...) ((const struct param[]){__VA_ARGS__, {0}})
#define NO_PARAMS ((const struct param[]){{0}})

/* NULL unless `json` is a word. */
const char *params_word(json_t *json, struct arena *arena);

/* Fails for a parameter that the table lacks. */
bool params_read(struct rpc *rpc, const struct param *table, struct error *err) MUST_CHECK;
